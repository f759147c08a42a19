#include "models/gguf_exercise.h"
#include "models/gguf_writer.h"

namespace lanefold {
namespace {

constexpr const char* kOptionalKeys[] = {
    "general.alignment",
    "llama.attention.head_count_kv",
    "llama.attention.key_length",
    "llama.attention.sliding_window",
    "llama.attention.sliding_window_pattern",
    "llama.rope.dimension_count",
    "llama.rope.freq_base",
    "llama.rope.scaling.type",
    "llama.rope.scaling.factor",
    "llama.rope.scaling.original_context_length",
    "tokenizer.ggml.scores",
    "tokenizer.ggml.token_type",
    "tokenizer.ggml.merges",
    "tokenizer.ggml.bos_token_id",
};
constexpr const char* kArchitectures[] = {"llama", "gemma3", "phi3", "bitnet"};

/// With the input as the value of one key.
std::string with_value(size_t key, size_t variety, const std::string& value) {
  GgufWriter writer;
  std::vector<std::string> keys(std::begin(kOptionalKeys), std::end(kOptionalKeys));
  for (const auto& entry : writer.keys) keys.push_back(entry.first);
  const std::string architecture = kArchitectures[variety % std::size(kArchitectures)];
  writer.keys["general.architecture"] = GgufWriter::text(architecture);
  writer.keys["tokenizer.ggml.pre"] = GgufWriter::text("llama-bpe");
  if (variety / 4 % 2 == 1) writer.keys["tokenizer.ggml.model"] = GgufWriter::text("gpt2");
  writer.keys[keys[key % keys.size()]] = value;
  for (const auto& [name, given] : std::exchange(writer.keys, {})) {
    writer.keys[name.starts_with("llama.") ? architecture + name.substr(5) : name] = given;
  }
  return writer.file();
}

/// The first bytes say what the rest stands for, which takes the fuzzer deep into the reader without a corpus.
void fuzz(uint8_t choice, size_t place, const std::string& input) {
  if (choice < 32) {
    exercise_gguf("GGUF" + bytes_of(3) + input);
  } else if (choice < 128) {
    static const std::string kWhole = GgufWriter().file();
    exercise_gguf(std::string(kWhole).replace(place % GgufWriter().header().size(), input.size(), input));
  } else {
    exercise_gguf(with_value(place % 256, place / 256, bytes_of(choice % 13) + input));
  }
}

}  // namespace
}  // namespace lanefold

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size >= 3) lanefold::fuzz(data[0], data[1] + 256 * data[2], std::string(data + 3, data + size));
  return 0;
}
