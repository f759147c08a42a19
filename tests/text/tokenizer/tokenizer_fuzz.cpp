#include <array>
#include <cstdint>
#include <cstdlib>

#include "text/tokenizer/sample_tokenizer.h"
#include "text/tokenizer/tokenizer.h"
#include "text/tokenizer/tokenizer_json.h"
#include "text/tokenizer/unicode.h"

namespace lanefold {
namespace {

Result<Tokenizer> from_json(std::string_view json) { return Tokenizer::build(TRY(parse_tokenizer_json(json))); }

void exercise(const Result<Tokenizer>& tokenizer, std::string_view text) {
  if (!tokenizer) return;
  std::vector<TokenId> ids = tokenizer->encode(text, true).value_or(std::vector<TokenId>{});
  for (const char byte : text) ids.push_back(static_cast<uint8_t>(byte) + 20);
  if (find_invalid_utf8(tokenizer->decode(ids))) std::abort();
  (void)tokenizer->encode(Prompt{std::string(text), {{text.size() / 3, text.size() / 2}}});
}

/// The first byte says what the rest stands for, which takes the fuzzer deep into the reader without a corpus.
void fuzz(uint8_t choice, const std::string& input) {
  constexpr std::array kParts{"vocab",      "merges",        "options",        "added_tokens",
                              "normalizer", "pre_tokenizer", "post_processor", "decoder"};
  constexpr std::string_view kText = " if x<s> e\xcc\x81  </s>\n12 \xf0\x9f\xa6\x80";
  static const Result<Tokenizer> kSample = from_json(sample_tokenizer());
  if (choice < 128) return exercise(kSample, input);
  if (choice < 144) return exercise(from_json(input), kText);
  if (choice < 176) return exercise(from_json(sample_tokenizer({{"pre_tokenizer", split_by(input)}})), kText);
  exercise(from_json(sample_tokenizer({{kParts[choice % kParts.size()], input}})), kText);
}

}  // namespace
}  // namespace lanefold

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) lanefold::fuzz(data[0], std::string(data + 1, data + size));
  return 0;
}
