#include "checkpoint/generation_config.h"

#include <algorithm>
#include <set>

#include "checkpoint/config.h"

namespace lanefold {
namespace {

Result<Config> read_if_present(const std::filesystem::path& path) {
  Result<Config> config = Config::read(path);
  if (!config && config.error().kind == ErrorKind::not_found) return Config::parse("{}", path.string());
  return config;
}

}  // namespace

Result<GenerationConfig> read_generation_config(const std::filesystem::path& folder) {
  const Config model = TRY(read_if_present(folder / "config.json"));
  const Config config = TRY(read_if_present(folder / "generation_config.json"));

  std::set<TokenId> eos_tokens;
  for (const Config& source : {config, model, model.section("text_config")}) {
    for (const TokenId token : source.token_ids("eos_token_id")) eos_tokens.insert(token);
  }
  GenerationConfig result{.eos_tokens = {eos_tokens.begin(), eos_tokens.end()}};
  if (config.has("do_sample")) result.do_sample = config.flag("do_sample");
  if (config.has("temperature")) result.temperature = config.number("temperature", 0, 100);
  // Some tools write -1 where transformers writes 0, for no limit.
  if (config.has("top_k")) result.top_k = std::max(config.integer("top_k", -1, kMaxConfigSize), 0);
  if (config.has("top_p")) result.top_p = config.number("top_p", 0, 1);
  if (config.has("min_p")) result.min_p = config.number("min_p", 0, 1);
  if (config.has("repetition_penalty")) result.repetition_penalty = config.positive("repetition_penalty");
  TRY(model.status());
  TRY(config.status());
  return result;
}

}  // namespace lanefold
