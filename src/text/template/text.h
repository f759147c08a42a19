#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "text/prompt.h"

namespace lanefold::jinja {

/// Who wrote a byte. Only the template's own bytes may spell a special token.
enum class Origin : uint8_t { own, literal };

/// A string that knows the origin of each of its bytes.
///
/// It is a window on a shared buffer that only ever grows at its end. So copies and parts cost nothing, and appending
/// to the window that reaches the end is done in place: `ns.text = ns.text + more` in a loop takes linear time.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = Origin::own) { append(bytes, origin); }

  /// Valid until anything is appended to a Text that shares the buffer.
  std::string_view view() const;
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  /// Bytes [begin, end).
  Text part(size_t begin, size_t end) const;
  Text from(size_t begin) const { return part(begin, size_); }

  Origin origin_at(size_t offset) const;
  std::vector<ByteRange> literal_ranges() const;

  void append(std::string_view bytes, Origin origin = Origin::own);
  void append(const Text& more);

  /// Set by the `safe` and `escape` filters. Adding a plain string to such a one escapes the plain one's HTML.
  bool is_markup() const { return markup_; }
  Text as_markup(bool markup = true) const;

 private:
  struct Buffer;

  void prepare_to_append(size_t bytes);

  std::shared_ptr<Buffer> buffer_;
  uint32_t begin_ = 0;
  uint32_t size_ : 31 = 0;
  bool markup_ : 1 = false;
};

}  // namespace lanefold::jinja
