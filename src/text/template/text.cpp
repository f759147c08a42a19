#include "text/template/text.h"

#include <algorithm>
#include <string>

#include "base/sizes.h"
#include "text/template/budget.h"
#include "text/template/fault.h"

namespace lanefold::jinja {

struct Text::Buffer {
  Allocation allocation;
  std::string bytes;
  std::vector<ByteRange> literal;  // in order, and never touching

  void mark(size_t begin, size_t end) {
    if (!literal.empty() && literal.back().end == begin) {
      literal.back().end = end;
    } else {
      allocation.grow(sizeof(ByteRange));
      literal.push_back({begin, end});
    }
  }

  auto first_ending_after(size_t offset) const {
    return std::ranges::upper_bound(literal, offset, {}, &ByteRange::end);
  }
};

std::string_view Text::view() const {
  return empty() ? std::string_view("") : std::string_view(buffer_->bytes).substr(begin_, size_);
}

Text Text::part(size_t begin, size_t end) const {
  Text window = *this;
  window.begin_ += static_cast<uint32_t>(begin);
  window.size_ = static_cast<uint32_t>(end - begin);
  return window;
}

Text Text::as_markup(bool markup) const {
  Text same = *this;
  same.markup_ = markup;
  return same;
}

Origin Text::origin_at(size_t offset) const {
  const auto range = buffer_->first_ending_after(begin_ + offset);
  return range != buffer_->literal.end() && range->begin <= begin_ + offset ? Origin::literal : Origin::own;
}

std::vector<ByteRange> Text::literal_ranges() const {
  std::vector<ByteRange> ranges;
  if (empty()) return ranges;
  const size_t end = begin_ + size();
  for (auto range = buffer_->first_ending_after(begin_); range != buffer_->literal.end() && range->begin < end;
       ++range) {
    ranges.push_back({std::max<size_t>(range->begin, begin_) - begin_, std::min(range->end, end) - begin_});
  }
  return ranges;
}

void Text::prepare_to_append(size_t bytes) {
  if (size() + bytes > kMaxTextBytes) refuse("a text grows past the limit of {}", in_binary_units(kMaxTextBytes));
  if (empty() || !buffer_->allocation.metered() || begin_ + size() != buffer_->bytes.size()) {
    auto copy = std::make_shared<Buffer>();
    copy->allocation.grow(size());
    copy->bytes.reserve(size() + bytes);
    copy->bytes = view();
    for (const ByteRange range : literal_ranges()) copy->mark(range.begin, range.end);
    buffer_ = std::move(copy);
    begin_ = 0;
  }
  buffer_->allocation.grow(bytes);
}

void Text::append(std::string_view bytes, Origin origin) {
  if (bytes.empty()) return;
  prepare_to_append(bytes.size());
  if (origin == Origin::literal) buffer_->mark(begin_ + size(), begin_ + size() + bytes.size());
  buffer_->bytes += bytes;
  size_ += static_cast<uint32_t>(bytes.size());
}

void Text::append(const Text& more) {
  if (more.empty()) return;
  prepare_to_append(more.size());
  const size_t end = begin_ + size();
  for (const ByteRange range : more.literal_ranges()) buffer_->mark(end + range.begin, end + range.end);
  buffer_->bytes += more.view();
  size_ += more.size_;
}

}  // namespace lanefold::jinja
