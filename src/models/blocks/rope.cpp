#include "models/blocks/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace lanefold {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr std::string_view kPartialKey = "partial_rotary_factor";

/// What a scheme has to go on.
struct SchemeInput {
  const Config& section;
  double theta;
  int original_context;  // what the model was trained on before it was stretched
};

/// Slows a frequency by `factor`, to an extent between 0 (not at all) and 1 (fully).
void stretch(float& frequency, double factor, double extent) {
  frequency = static_cast<float>(std::lerp(frequency, frequency / factor, std::clamp(extent, 0.0, 1.0)));
}

void unscaled(const SchemeInput& /*input*/, RopeConfig& /*rope*/) {}

void linear(const SchemeInput& input, RopeConfig& rope) {
  const double factor = input.section.positive("factor");
  for (float& frequency : rope.frequencies) stretch(frequency, factor, 1);
}

/// Pairs that turn few times in the original context are stretched, and those that turn many times are not.
void llama3(const SchemeInput& input, RopeConfig& rope) {
  const double factor = input.section.positive("factor");
  const double few = input.section.positive("low_freq_factor");
  const double many = input.section.positive("high_freq_factor");
  if (many < few) input.section.refuse("high_freq_factor", "but must not be below low_freq_factor");
  for (float& frequency : rope.frequencies) {
    const double turns = input.original_context / kTurn * frequency;
    stretch(frequency, factor, turns >= many ? 0 : (many - turns) / (many - few));
  }
}

/// As llama3, but the ramp is linear in the pair's index, and the scores are scaled up to make good the stretch.
void yarn(const SchemeInput& input, RopeConfig& rope) {
  const Config& section = input.section;
  const double factor = section.positive("factor", 1.0 * rope.max_context / input.original_context);
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_that_makes = [&](double turns) {
    return pairs * std::log(input.original_context / (turns * kTurn)) / std::log(input.theta);
  };
  double first = std::max(pair_that_makes(section.positive("beta_fast", 32)), 0.0);
  double last = std::min(pair_that_makes(section.positive("beta_slow", 1)), 2 * pairs - 1);
  if (section.flag("truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  const double ramp = first == last ? 0.001 : last - first;
  for (int i = 0; i < pairs; ++i) stretch(rope.frequencies[i], factor, (i - first) / ramp);

  const auto gain = [&](double weight) { return 1 + 0.1 * weight * std::log(std::max(factor, 1.0)); };
  const double above = section.number("mscale", 0, 100, 0);
  const double below = section.number("mscale_all_dim", 0, 100, 0);
  rope.scale = section.positive("attention_factor", above > 0 && below > 0 ? gain(above) / gain(below) : gain(1));
  // Qwen's instructions for turning yarn on leave max_position_embeddings at the original context.
  rope.max_context = std::clamp<double>(factor * input.original_context, rope.max_context, kMaxConfigSize);
}

std::vector<float> stretched_by_list(const Config& section, std::string_view key, std::vector<float> frequencies) {
  const std::vector<double> factors = section.positives(key, static_cast<int>(frequencies.size()));
  for (size_t i = 0; i < frequencies.size(); ++i) stretch(frequencies[i], factors[i], 1);
  return frequencies;
}

/// A GGUF holds Llama 3's scheme worked out, as a factor for each pair.
void per_pair(const SchemeInput& input, RopeConfig& rope) {
  rope.frequencies = stretched_by_list(input.section, "factors", rope.frequencies);
}

/// Gemma 4 spreads its pairs and their frequencies over the whole head, and leaves the slower ones still.
void proportional(const SchemeInput& input, RopeConfig& rope) {
  const double factor = input.section.positive("factor", 1);
  const double share = input.section.number(kPartialKey, 0, 1, 1);
  const auto turned = static_cast<size_t>(share * static_cast<double>(rope.frequencies.size()));
  for (float& frequency : rope.frequencies) stretch(frequency, factor, 1);
  std::ranges::fill(std::span(rope.frequencies).subspan(turned), 0.0F);
}

/// Each pair has a factor for short contexts and one for long ones.
void longrope(const SchemeInput& input, RopeConfig& rope) {
  rope.long_frequencies = stretched_by_list(input.section, "long_factor", rope.frequencies);
  rope.frequencies = stretched_by_list(input.section, "short_factor", rope.frequencies);
  rope.short_context = input.original_context;

  const double factor = input.section.positive("factor", 1.0 * rope.max_context / input.original_context);
  const double gain = std::sqrt(1 + std::log(std::max(factor, 1.0)) / std::log(input.original_context));
  rope.scale = input.section.positive("attention_factor", gain);
}

/// Some early Phi-3 configs call longrope yarn.
void yarn_or_longrope(const SchemeInput& input, RopeConfig& rope) {
  (input.section.has("long_factor") ? longrope : yarn)(input, rope);
}

struct RopeScheme {
  std::string_view name;
  void (*apply)(const SchemeInput& input, RopeConfig& rope);
};

constexpr RopeScheme kSchemes[] = {
    {"default", unscaled},  {"linear", linear},
    {"dynamic", unscaled},  // it differs only past max_position_embeddings, where no context goes
    {"llama3", llama3},     {"yarn", yarn_or_longrope},
    {"longrope", longrope}, {"su", longrope},  // its name in the first Phi-3 configs
    {"per_pair", per_pair}, {"proportional", proportional},
};

const RopeScheme& read_scheme(const Config& section) {
  const std::string_view key = section.has("type") && !section.has("rope_type") ? "type" : "rope_type";
  // A section that scales must say how, and so must one that is split by layer type where no family expects that.
  if (section.has("factor") || section.has("full_attention")) return section.choice(key, kSchemes);
  return section.choice(key, kSchemes, "default");
}

/// A `rope_scaling` that was added by hand to a config from transformers 5 leaves the base in `rope_parameters`.
double read_theta(const Config& model, const Config& section, std::string_view model_key) {
  constexpr double kMost = 1e30;
  if (section.has("rope_theta")) return section.number("rope_theta", 2, kMost);
  if (model.has(model_key)) return model.number(model_key, 2, kMost);
  return model.section("rope_parameters").number("rope_theta", 2, kMost, 10000);
}

/// How many pairs of a head turn.
int read_pairs(const Config& model, const Config& section, int head_size) {
  const Config& holder = section.has(kPartialKey) ? section : model;
  const double share = read_scheme(section).apply == proportional ? 1 : holder.number(kPartialKey, 0, 1, 1);
  const int turned = static_cast<int>(head_size * share);
  if (turned == 0 || turned % 2 != 0) {
    const std::string complaint = formatted("so the rope would turn {} numbers of a head, and it turns pairs", turned);
    holder.refuse(holder.has(kPartialKey) ? kPartialKey : "head_dim", complaint);
  }
  return turned / 2;
}

}  // namespace

Config rope_section(const Config& model) {
  const Config scaling = model.section("rope_scaling");
  return scaling.empty() ? model.section("rope_parameters") : scaling;
}

RopeConfig read_rope(const Config& model, const Config& section, int head_size, std::string_view theta_key) {
  const double theta = read_theta(model, section, theta_key);
  RopeConfig rope{.max_context = model.size("max_position_embeddings")};
  const int pairs = read_pairs(model, section, head_size);
  for (int i = 0; i < pairs; ++i) {
    // Rounded to f32 where transformers rounds, since a far position multiplies the last bit by 100,000.
    const float exponent = static_cast<float>(i) / static_cast<float>(pairs);
    rope.frequencies.push_back(1 / static_cast<float>(std::pow(theta, exponent)));
  }
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  const int original = (model.has(kOriginal) ? model : section).integer(kOriginal, 2, kMaxConfigSize, rope.max_context);
  read_scheme(section).apply({section, theta, original}, rope);
  return rope;
}

Rope load_rope(Recorder& recorder, const RopeConfig& config) {
  if (config.frequencies.empty()) return {};
  // transformers switches as a sequence grows, which would make the bits depend on how its prompt was chunked.
  const bool is_long = config.short_context > 0 && recorder.context() > config.short_context;
  if (is_long) {
    recorder.note(
        formatted("longrope uses its long factors at every position; a context of at most {} uses the short ones",
                  config.short_context));
  } else if (config.short_context > 0) {
    recorder.note(formatted("longrope uses its short factors, since the context is at most {}", config.short_context));
  }
  const std::vector<float>& frequencies = is_long ? config.long_frequencies : config.frequencies;
  return {.frequencies = recorder.constant("rope frequencies", frequencies), .scale = config.scale};
}

}  // namespace lanefold
