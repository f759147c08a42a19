#pragma once

#include <string>
#include <string_view>

#include "text/prompt.h"

namespace lanefold {

inline std::string_view slice(std::string_view text, ByteRange range) {
  return text.substr(range.begin, range.end - range.begin);
}

/// Text that remembers, through cutting and rewriting, which of its bytes no special token may overlap.
class MarkedText {
 public:
  std::string_view bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool has_literal(ByteRange range) const { return slice(marks_, range).find(kLiteral) != std::string_view::npos; }

  void append(std::string_view bytes, bool literal) {
    bytes_ += bytes;
    marks_.append(bytes.size(), literal ? kLiteral : '\0');
  }

  void append(const MarkedText& other, ByteRange range) {
    bytes_ += slice(other.bytes_, range);
    marks_ += slice(other.marks_, range);
  }

 private:
  static constexpr char kLiteral = 1;

  std::string bytes_;
  std::string marks_;  // one for each byte
};

}  // namespace lanefold
