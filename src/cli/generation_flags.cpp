#include "cli/generation_flags.h"

#include <random>

namespace lanefold {
namespace {

constexpr int kCompletionTokens = 256;

/// As in transformers, a checkpoint is greedy unless it says `do_sample`. A filter on the command line says so too.
Sampling sampling_of(const GenerationFlags& flags, const GenerationConfig& config) {
  const bool samples = config.do_sample.value_or(false) || flags.top_k || flags.top_p || flags.min_p;
  return {.top_k = flags.top_k.value_or(config.top_k.value_or(0)),
          .top_p = flags.top_p.value_or(config.top_p.value_or(1)),
          .min_p = flags.min_p.value_or(config.min_p.value_or(0)),
          .temperature = flags.temperature.value_or(samples ? config.temperature.value_or(1) : 0),
          .seed = flags.seed ? *flags.seed : std::random_device()()};
}

/// A checkpoint's own repetition penalty was chosen for transformers, which applies it to the whole text.
Penalties penalties_of(const GenerationFlags& flags, const GenerationConfig& config) {
  Penalties penalties{flags.repetition.value_or(config.repetition_penalty.value_or(1)), flags.presence,
                      flags.frequency};
  const bool from_config = !flags.repetition && penalties.repetition != 1;
  const int window = flags.penalty_window.value_or(from_config ? -1 : penalties.window);
  penalties.window = window < 0 ? kUnlimited : window;
  return penalties;
}

}  // namespace

void GenerationFlags::declare(CommandLine& line) {
  declare_settings(line);
  declare_quantize(line, quantize);
}

void GenerationFlags::declare_settings(CommandLine& line) {
  line.number("-n,--n-predict", max_tokens, Range{-1, kMostTokens},
              formatted("The most tokens to draw; -1 for no limit (default {}, and -1 in a chat or a server)",
                        kCompletionTokens));
  line.number("--temp,--temperature", temperature, Range{0.0F, 1000.0F},
              "0 takes the likeliest token (default: the model's)");
  line.number("--top-k", top_k, Range{0, kMostTokens}, "Keep this many tokens; 0 for all (default: the model's)");
  line.number("--top-p", top_p, Range{0.0F, 1.0F}, "Keep this share of the probability (default: the model's)");
  line.number("--min-p", min_p, Range{0.0F, 1.0F},
              "Keep tokens this likely beside the likeliest (default: the model's)");
  line.number("-s,--seed", seed, Range<uint64_t>{0, UINT64_MAX},
              "The same seed draws the same tokens (default: random)");
  line.number("--repeat-penalty", repetition, Range{0.01F, 100.0F},
              "Scales down recent tokens' logits; 1 for none (default: the model's)");
  line.number("--presence-penalty", presence, Range{-100.0F, 100.0F},
              "Subtracted from recent tokens' logits (default 0)");
  line.number("--frequency-penalty", frequency, Range{-100.0F, 100.0F}, "Likewise, for each occurrence (default 0)");
  line.number("--repeat-last-n", penalty_window, Range{-1, kMostTokens},
              "Tokens that count as recent; -1 for all (default 64)");
  line.flag("--ignore-eos", ignore_eos, "Go on past a token that ends the text");
  declare_context(line, context);
  draft.declare(line);
  device.declare(line);
  line.flag("--json", json, "Print JSON");
}

Request GenerationFlags::request(const GenerationConfig& config, Mode mode) const {
  const int limit = max_tokens.value_or(mode == Mode::chat ? -1 : kCompletionTokens);
  return {.max_tokens = limit < 0 ? kUnlimited : limit,
          .stop_tokens = ignore_eos ? std::vector<TokenId>() : config.eos_tokens,
          .sampling = sampling_of(*this, config),
          .penalties = penalties_of(*this, config),
          .keep_prefix = mode == Mode::chat};
}

}  // namespace lanefold
