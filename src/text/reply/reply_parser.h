#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/reply/format.h"
#include "text/reply/piece.h"
#include "text/reply/tools.h"

namespace lanefold {

struct ReplyOptions {
  ReplyFormat format;
  Tools tools;                     // with none, nothing counts as a call
  bool one_call = false;           // the reply ends where a second call begins
  bool in_reasoning = false;       // the prompt has opened it
  std::vector<std::string> stops;  // they apply to the answer alone; none is empty
};

/// Splits a reply into reasoning, answer and tool calls as it is written. However the text is cut, the pieces join to
/// the same result, and if every cut is between characters, so is every piece's.
class ReplyParser {
 public:
  explicit ReplyParser(std::shared_ptr<const ReplyOptions> options);
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;
  ~ReplyParser();

  /// The pieces that this text settles.
  std::vector<Piece> push(std::string_view text);
  /// Those that were held back.
  std::vector<Piece> finish();

  /// Whether a stop string or `one_call` has ended the reply.
  bool stopped() const;
  const std::optional<std::string>& stop_string() const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace lanefold
