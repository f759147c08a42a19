#include "text/reply/piece_writer.h"

namespace lanefold::reply {

std::string_view without_blanks_around(std::string_view text) {
  while (!text.empty() && is_blank(text.substr(0, 1))) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.substr(text.size() - 1))) text.remove_suffix(1);
  return text;
}

void PieceWriter::reasoning(std::string_view text) {
  if (stopped()) return;
  after_marker_ = true;
  if (is_blank(text)) {
    if (in_reasoning_) gap_ += text;
    return;
  }
  in_reasoning_ = true;
  append_piece(pieces_, Piece::Kind::reasoning, std::exchange(gap_, {}).append(text));
}

void PieceWriter::answer(std::string_view text) {
  for (const char byte : text) {
    if (stopped()) return;
    // Line ends after a marker are layout, and must not meet a stop string. Indentation is the answer's own.
    if (after_marker_ && byte == '\n') {
      gap_.clear();
      continue;
    }
    if (!is_blank({&byte, 1})) {
      has_answer_ = true;
      after_marker_ = false;
    }
    write_answer(stops_.push(byte));
  }
}

void PieceWriter::write_answer(std::string_view text) {
  const bool marker_may_follow = calls_may_follow_ || (reasoning_may_follow_ && !has_answer_);
  for (const char byte : text) {
    gap_ += byte;
    if (marker_may_follow && is_blank({&byte, 1})) continue;
    append_piece(pieces_, Piece::Kind::answer, std::exchange(gap_, {}));
  }
}

void PieceWriter::call(std::string_view name) {
  end_section();
  surplus_call_ = one_call_ && calls_ > 0;
  if (stopped()) return;
  ++calls_;
  append_piece(pieces_, Piece::Kind::call, name);
}

void PieceWriter::arguments(std::string_view text) {
  if (!stopped()) append_piece(pieces_, Piece::Kind::arguments, text);
}

void PieceWriter::end_section() {
  write_answer(stops_.release());
  gap_.clear();
  after_marker_ = true;
  in_reasoning_ = false;
}

void PieceWriter::finish() {
  write_answer(stops_.release());
  if (!after_marker_) append_piece(pieces_, Piece::Kind::answer, std::exchange(gap_, {}));
}

}  // namespace lanefold::reply
