#include "checkpoint/generation_config.h"

#include <algorithm>
#include <set>

#include "checkpoint/gguf/parts.h"

namespace lanefold {
namespace {

Result<Config> read_if_present(const std::filesystem::path& path) {
  Result<Config> config = Config::read(path);
  if (!config && config.error().kind == ErrorKind::not_found) return Config::parse("{}", path.string());
  return config;
}

/// What a kind of file calls the settings.
struct Spelling {
  std::string prefix;
  std::string temperature;
  std::string penalty;
};

void read_sampling(const Config& config, const Spelling& spelling, GenerationConfig& result) {
  const auto given = [&](const std::string& name, auto read) {
    const std::string key = spelling.prefix + name;
    return config.has(key) ? std::optional(read(key)) : std::nullopt;
  };
  const auto fraction = [&](const std::string& key) { return config.number(key, 0, 1); };
  result.temperature = given(spelling.temperature, [&](const std::string& key) { return config.number(key, 0, 100); });
  // Some tools write -1 where transformers writes 0, for no limit.
  result.top_k =
      given("top_k", [&](const std::string& key) { return std::max(config.integer(key, -1, kMaxConfigSize), 0); });
  result.top_p = given("top_p", fraction);
  result.min_p = given("min_p", fraction);
  result.repetition_penalty = given(spelling.penalty, [&](const std::string& key) { return config.positive(key); });
}

Result<GenerationConfig> read_gguf(const Gguf& gguf) {
  const Config& keys = gguf.metadata;
  std::set<TokenId> eos_tokens;
  for (const std::string_view role : {"eos", "eot", "eom"}) {
    for (const TokenId token : keys.token_ids(formatted("tokenizer.ggml.{}_token_id", role))) eos_tokens.insert(token);
  }
  const std::vector<std::string_view> tokens = gguf.texts("tokenizer.ggml.tokens");
  // In gpt-oss's format, <|end|> closes only the reasoning, and the answer follows it.
  const std::string_view ends_a_part = std::ranges::count(tokens, "<|return|>") > 0 ? "<|end|>" : "";
  for (TokenId token = 0; token < std::ssize(tokens); ++token) {
    if (ends_a_turn(tokens[token]) && tokens[token] != ends_a_part) eos_tokens.insert(token);
  }
  GenerationConfig result{.eos_tokens = {eos_tokens.begin(), eos_tokens.end()}};
  read_sampling(keys, {"general.sampling.", "temp", "penalty_repeat"}, result);
  TRY(keys.status());
  return result;
}

Result<GenerationConfig> read_folder(const std::filesystem::path& folder) {
  const Config model = TRY(read_if_present(folder / "config.json"));
  const Config config = TRY(read_if_present(folder / "generation_config.json"));

  std::set<TokenId> eos_tokens;
  for (const Config& source : {config, model, model.section("text_config")}) {
    for (const TokenId token : source.token_ids("eos_token_id")) eos_tokens.insert(token);
  }
  GenerationConfig result{.eos_tokens = {eos_tokens.begin(), eos_tokens.end()}};
  if (config.has("do_sample")) result.do_sample = config.flag("do_sample");
  read_sampling(config, {"", "temperature", "repetition_penalty"}, result);
  TRY(model.status());
  TRY(config.status());
  return result;
}

}  // namespace

Result<GenerationConfig> read_generation_config(const std::filesystem::path& path) {
  const std::optional<std::filesystem::path> gguf = TRY(find_gguf(path));
  if (!gguf) return read_folder(path);
  return read_gguf(TRY(map_gguf(*gguf)));
}

bool ends_a_turn(std::string_view spelling) {
  constexpr std::string_view kEnds[] = {
      "<|eot_id|>",      "<|eom_id|>", "<|end_of_text|>",       "<|im_end|>", "<|end|>",  "<|endoftext|>",
      "<end_of_turn>",   "<eos>",      "<｜end▁of▁sentence｜>", "<|return|>", "<|call|>", "<turn|>",
      "<|tool_response>"};
  return spelling.starts_with('<') && std::ranges::count(kEnds, spelling) > 0;
}

}  // namespace lanefold
