#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lanefold {

/// A stretch of a reply. A `call` holds a tool's whole name, and the `arguments` after it join to a JSON object, unless
/// the model wrote something else or was cut short.
struct Piece {
  enum class Kind { reasoning, answer, call, arguments };

  Kind kind = Kind::answer;
  std::string text;

  bool operator==(const Piece&) const = default;
};

/// Lengthens the last piece where the text goes on from it.
inline void append_piece(std::vector<Piece>& pieces, Piece::Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (pieces.empty() || pieces.back().kind != kind || kind == Piece::Kind::call) pieces.push_back({kind, {}});
  pieces.back().text += text;
}

}  // namespace lanefold
