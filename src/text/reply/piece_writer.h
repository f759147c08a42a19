#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/reply/piece.h"
#include "text/reply/stop_strings.h"

namespace lanefold::reply {

inline bool is_blank(std::string_view text) { return text.find_first_not_of(" \t\r\n") == std::string_view::npos; }
std::string_view without_blanks_around(std::string_view text);

/// Collects what the readers find. It applies the stop strings to the answer, and leaves out the blank space that only
/// sets the reasoning and the calls apart from it.
class PieceWriter {
 public:
  /// Blank space is held back only where a marker may follow it: always if `calls_may_follow`, and else at the start.
  PieceWriter(std::vector<std::string> stops, bool calls_may_follow, bool reasoning_may_follow, bool one_call)
      : stops_(std::move(stops)),
        calls_may_follow_(calls_may_follow),
        reasoning_may_follow_(reasoning_may_follow),
        one_call_(one_call) {}

  void reasoning(std::string_view text);
  void answer(std::string_view text);
  void call(std::string_view name);
  void arguments(std::string_view text);
  /// A marker has ended the reasoning or the answer.
  void end_section();
  void finish();

  std::vector<Piece> take() { return std::exchange(pieces_, {}); }
  bool has_answer() const { return has_answer_; }
  int calls() const { return calls_; }
  /// A stop string has come, or a call too many. Nothing more is written.
  bool stopped() const { return stops_.match() || surplus_call_; }
  const std::optional<std::string>& stop_string() const { return stops_.match(); }

 private:
  void write_answer(std::string_view text);

  StopStrings stops_;
  bool calls_may_follow_;
  bool reasoning_may_follow_;
  bool one_call_;
  std::vector<Piece> pieces_;
  std::string gap_;            // blank space that is written only if text follows it
  bool after_marker_ = false;  // with only blank space since
  bool in_reasoning_ = false;  // some of this section's has been written
  bool has_answer_ = false;
  int calls_ = 0;
  bool surplus_call_ = false;
};

}  // namespace lanefold::reply
