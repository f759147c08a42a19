#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/result.h"

namespace lanefold {

/// The JSON of each part of a tokenizer.json, by key.
using TokenizerParts = std::map<std::string, std::string>;

/// A SentencePiece-style tokenizer.json with some parts changed. Byte b has the id 20 + b.
inline std::string sample_tokenizer(TokenizerParts parts = {}) {
  std::string vocabulary = R"({"<unk>": 0, "<s>": 1, "</s>": 2, "▁": 3, "i": 4, "f": 5, "x": 6, "▁i": 7, "▁if": 8,
                               "▁x": 9, "<": 10, "s": 11, ">": 12, "<s": 13)";
  for (int byte = 0; byte < 256; ++byte) vocabulary += formatted(R"(, "<0x{:02X}>": {})", byte, 20 + byte);
  parts.insert({
      {"vocab", vocabulary + "}"},
      {"merges", R"(["▁ i", ["▁i", "f"], "▁ x", "< s", "<s >"])"},
      {"options", R"("type": "BPE", "byte_fallback": true)"},
      {"added_tokens", R"([{"id": 1, "content": "<s>", "special": true}, {"id": 2, "content": "</s>", "special": true,
                            "lstrip": true, "rstrip": true}])"},
      {"normalizer", R"({"type": "NFC"})"},
      {"pre_tokenizer", R"({"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false})"},
      {"post_processor", R"({"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [1]}},
                             "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]})"},
      {"decoder", R"({"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
          {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]})"},
  });
  std::string text = "{";
  for (const char* key : {"added_tokens", "normalizer", "pre_tokenizer", "post_processor", "decoder"}) {
    text += formatted("\"{}\": {},\r\n", key, parts[key]);
  }
  return text + formatted(R"("model": {{{}, "merges": {}, "vocab": {}}}}})", parts["options"], parts["merges"],
                          parts["vocab"]);
}

inline std::string split_by(std::string_view pattern, std::string_view behavior = "Isolated") {
  return formatted(R"({{"type": "Split", "pattern": {{"Regex": "{}"}}, "behavior": "{}"}})", pattern, behavior);
}

}  // namespace lanefold
