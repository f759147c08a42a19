#include "text/tokenizer/added_tokens.h"

#include <algorithm>
#include <span>

#include "text/tokenizer/unicode.h"

namespace lanefold {
namespace {

bool stands_alone(std::string_view text, ByteRange match) {
  return !is_word_character(last_character(text.substr(0, match.begin))) &&
         !is_word_character(first_character(text.substr(match.end)));
}

std::string_view without_trailing_spaces(std::string_view text) {
  while (is_space(last_character(text))) text.remove_suffix(last_character(text).size());
  return text;
}

size_t end_of_spaces(std::string_view text, size_t start) {
  while (is_space(first_character(text.substr(start)))) start += first_character(text.substr(start)).size();
  return start;
}

}  // namespace

AddedTokenFinder::AddedTokenFinder(std::vector<Entry> entries) : entries_(std::move(entries)) {
  std::erase_if(entries_, [](const Entry& entry) { return entry.token.content.empty(); });
  std::ranges::stable_sort(entries_, {}, [](const Entry& entry) { return std::string_view(entry.token.content); });
  for (const Entry& entry : entries_) first_bytes_.set(static_cast<uint8_t>(entry.token.content[0]));
}

std::vector<AddedTokenFinder::Section> AddedTokenFinder::cut(const MarkedText& text) const {
  const std::string_view bytes = text.bytes();
  std::vector<Section> sections;
  size_t taken = 0;
  size_t stripped = 0;  // as in transformers, a token made of spaces is found even among spaces that rstrip took
  for (size_t position = 0; position < bytes.size();) {
    const Entry* entry = first_bytes_[static_cast<uint8_t>(bytes[position])] ? longest_at(text, position) : nullptr;
    if (entry == nullptr) {
      ++position;
      continue;
    }
    const ByteRange match{position, position + entry->token.content.size()};
    position = match.end;
    if (entry->token.single_word && !stands_alone(bytes, match)) continue;
    ByteRange before{taken, std::max(taken, match.begin)};
    if (entry->token.lstrip) before.end = before.begin + without_trailing_spaces(slice(bytes, before)).size();
    sections.push_back({before, entry->id});
    if (entry->token.rstrip) stripped = end_of_spaces(bytes, std::max(stripped, match.end));
    taken = entry->token.rstrip ? stripped : match.end;
  }
  sections.push_back({{taken, bytes.size()}, kNoToken});
  return sections;
}

const AddedTokenFinder::Entry* AddedTokenFinder::longest_at(const MarkedText& text, size_t start) const {
  const Entry* longest = nullptr;
  std::span<const Entry> candidates = entries_;
  for (size_t depth = 0; !candidates.empty() && start + depth < text.size(); ++depth) {
    const auto byte_at_depth = [&](const Entry& entry) {
      return depth < entry.token.content.size() ? static_cast<uint8_t>(entry.token.content[depth]) : -1;
    };
    const int byte = static_cast<uint8_t>(text.bytes()[start + depth]);
    candidates = std::ranges::equal_range(candidates, byte, {}, byte_at_depth);
    if (candidates.empty() || candidates[0].token.content.size() != depth + 1) continue;
    if (!candidates[0].token.special || !text.has_literal({start, start + depth + 1})) longest = candidates.data();
  }
  return longest;
}

}  // namespace lanefold
