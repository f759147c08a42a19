#include "text/tokenizer/stream_decoder.h"

#include <charconv>
#include <utility>

#include "text/tokenizer/unicode.h"

namespace lanefold {
namespace {

constexpr const char* kReplacementCharacter = "\xef\xbf\xbd";

/// The byte that a token like <0xE2> stands for.
std::optional<char> fallback_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) return std::nullopt;
  return static_cast<char>(byte);
}

/// Whether more bytes could make a character of these. After the second byte, any continuation byte serves.
bool starts_character(const std::string& bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (bytes.size() == 1) return lead < 0x80 || (lead >= 0xc2 && lead <= 0xf4);
  return !find_invalid_utf8(first_character(bytes + "\x80\x80"));
}

}  // namespace

StreamDecoder::StreamDecoder(Tokenizer tokenizer, DecodeOptions options)
    : tokenizer_(std::move(tokenizer)),
      skip_special_tokens_(options.skip_special_tokens),
      at_start_(!options.continues_prompt) {}

std::string StreamDecoder::push(TokenId id) {
  if (skip_special_tokens_ && tokenizer_.is_special(id)) return {};
  std::string text;
  for (const char byte : take_bytes(id)) {
    if (!pending_.empty() && !starts_character(pending_ + byte)) text += finish();
    pending_ += byte;
    if (!starts_character(pending_)) {
      text += finish();
    } else if (!find_invalid_utf8(pending_)) {
      text += std::exchange(pending_, {});
    }
  }
  return text;
}

std::string StreamDecoder::finish() { return std::exchange(pending_, {}).empty() ? "" : kReplacementCharacter; }

std::string StreamDecoder::take_bytes(TokenId id) {
  const std::string_view spelling = tokenizer_.spelling_to_decode(id);
  if (spelling.empty()) return {};
  const Decoding& decoding = tokenizer_.decoding();
  const LeadingSpace leading = std::exchange(at_start_, false) ? decoding.leading_space : LeadingSpace::kept;
  std::string bytes(spelling);
  if (decoding.spelled_bytes) return read_spelled_bytes(spelling).value_or(bytes);  // added tokens may be plain text
  if (!decoding.space_marker.empty()) {
    bytes = replaced(bytes, decoding.space_marker, leading == LeadingSpace::markers_of_first_token_dropped ? "" : " ");
  }
  if (const std::optional<char> byte = fallback_byte(bytes); byte && decoding.byte_fallback) bytes = *byte;
  if (leading == LeadingSpace::one_dropped && bytes.starts_with(' ')) bytes.erase(0, 1);
  return bytes;
}

std::string bytes_of(const Tokenizer& tokenizer, TokenId id) {
  return StreamDecoder(tokenizer, {.continues_prompt = true}).take_bytes(id);
}

}  // namespace lanefold
