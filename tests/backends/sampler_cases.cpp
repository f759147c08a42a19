#include <algorithm>
#include <cmath>

#include "backends/cases.h"

namespace lanefold {
namespace {

enum class Logits { spread, flat, tied, equal, sparse };
constexpr std::array kLogitNames{"spread", "flat", "tied", "equal", "mostly -inf"};

Case::Filler logit_filler(Logits kind, int vocabulary) {
  return [=](Random& random, int rows) {
    // With flat logits the first draw is seldom kept, so rejection takes many rounds.
    std::vector<float> logits = random.numbers(rows * vocabulary, kind == Logits::flat ? 0.05F : 0.7F, -1);
    for (size_t i = 0; i < logits.size(); ++i) {
      if (kind == Logits::tied) logits[i] = std::round(std::min(logits[i], 0.4F) * 2) / 2 - 0.5F;
      if (kind == Logits::equal) logits[i] = i % 2 == 0 ? -0.0F : 0.0F;
      if (kind == Logits::sparse && static_cast<int>(i % vocabulary + 1) != vocabulary && random.below(50) != 0) {
        logits[i] = -INFINITY;
      }
    }
    return logits;
  };
}

std::vector<Sampling> samplings(int vocabulary) {
  return {
      {.top_k = 40, .top_p = 0.95F, .min_p = 0.05F, .temperature = 0.8F},
      {},
      {.top_k = 1500, .temperature = 5},
      {.top_p = 0.61F, .temperature = 2},
      {.temperature = 1},
      {.top_k = 5, .top_p = 0.3F, .min_p = 0.5F},
      {.temperature = 0.01F},
      {.top_k = 1, .temperature = 3},
      {.top_k = 3, .temperature = 3},
      {.top_k = vocabulary + 5, .temperature = 1.5F},
      {.top_k = vocabulary, .top_p = 0.83F, .temperature = 1.5F},
      {.top_p = 0, .temperature = 3},
      {.min_p = 0.02F, .temperature = 4},
      {.min_p = 1, .temperature = 4},
      {.top_k = 20, .top_p = 0.52F, .temperature = 10},
  };
}

/// Up to 1,100 different tokens, which is more than a block has lanes.
std::vector<Adjustment> random_adjustments(Random& random, int vocabulary, int count) {
  const std::vector<int> tokens = random.shuffled(vocabulary);
  std::vector<Adjustment> adjustments(std::min(count, vocabulary - 1));
  const std::vector<float> biases = random.numbers(adjustments.size());
  for (size_t i = 0; i < adjustments.size(); ++i) {
    adjustments[i] = {tokens[i], i == 1 ? -INFINITY : biases[i], i % 3 == 0 ? 1 : 1.3F, i % 2 == 0 ? 0.4F : 0};
  }
  return adjustments;
}

/// For the batch's last output. It allows at least one token that no bias forbids.
std::vector<uint32_t> random_mask(Random& random, const Batch& batch, int vocabulary) {
  std::vector<uint32_t> mask(divide_up(vocabulary, kMaskWordTokens));
  for (uint32_t& word : mask) word = random.bits();
  const Output& output = batch.outputs.back();
  const TokenId allowed = output.adjustment_count > 0 ? batch.adjustments[output.first_adjustment].token : 0;
  mask[allowed / kMaskWordTokens] |= 1U << allowed % kMaskWordTokens;
  return mask;
}

/// Outputs name the rows in reverse, so that the noise's position must come from the right one.
Batch sampling_step(Random& random, std::span<const Sampling> settings, int vocabulary, bool adjusts) {
  const auto rows = static_cast<int>(settings.size());
  Batch batch = plain_batch(random, rows, vocabulary, 100 + random.below(100));
  for (int i = 0; i < rows; ++i) {
    Sampling sampling = settings[i];
    sampling.seed = random.bits() * uint64_t{0x100000003};
    sampling.choice = i % 3;
    const int adjusted = adjusts ? std::array{1100, 0, 1, 7}[i % 4] : 0;
    batch.add_output(rows - 1 - i, sampling, random_adjustments(random, vocabulary, adjusted),
                     i % 2 == 0 ? -1 : random.below(vocabulary));
    if (adjusts && i % 3 != 1) batch.add_mask(random_mask(random, batch, vocabulary));
  }
  return batch;
}

Case start_case(DType type, std::string_view name, Logits kind, int vocabulary, bool adjusts) {
  Random random(vocabulary + static_cast<int>(kind));
  Case c{formatted("{} on {} {} logits", name, vocabulary, kLogitNames[static_cast<size_t>(kind)]), Program(type)};
  const std::vector<Sampling> settings = samplings(vocabulary);
  c.steps = {sampling_step(random, std::span(settings).first(1), vocabulary, adjusts),
             sampling_step(random, std::span(settings).subspan(1, vocabulary > 10000 ? 3 : settings.size() - 1),
                           vocabulary, adjusts)};
  const ValueId logits = c.program.input(vocabulary);
  c.fillers[logits] = logit_filler(kind, vocabulary);
  record(c.program, SelectRows{logits});
  return c;
}

ValueId selected_logits(const Case& c) { return std::get<SelectRows>(c.program.ops().front()).out; }

Case whole_sampler_case(DType type, Logits kind, int vocabulary, bool adjusts) {
  Case c = start_case(type, adjusts ? "sampler with penalties" : "sampler", kind, vocabulary, adjusts);
  record_sampler(c.program, selected_logits(c));
  return c;
}

Case sampler_parts_case(DType type, Logits kind, int vocabulary) {
  Case c = start_case(type, "sampler's parts", kind, vocabulary, false);
  const ValueId logits = selected_logits(c);
  record(c.program, AddGumbelNoise{{logits}});
  record(c.program, Argmax{{logits}});
  record(c.program, SortFilter{{logits}});
  return c;
}

}  // namespace

Cases sampler_cases(DType type) {
  // No sampler looks at the operand type, so the two types share the work.
  if (type == DType::bf16) {
    return {whole_sampler_case(type, Logits::spread, 50257, true), whole_sampler_case(type, Logits::equal, 301, false),
            whole_sampler_case(type, Logits::spread, 1, false), whole_sampler_case(type, Logits::spread, 7, true),
            sampler_parts_case(type, Logits::spread, 2311)};
  }
  return {whole_sampler_case(type, Logits::flat, 50257, false),  whole_sampler_case(type, Logits::spread, 2311, true),
          whole_sampler_case(type, Logits::flat, 2311, false),   whole_sampler_case(type, Logits::tied, 2311, false),
          whole_sampler_case(type, Logits::sparse, 1001, false), sampler_parts_case(type, Logits::tied, 1001),
          sampler_parts_case(type, Logits::sparse, 301),         sampler_parts_case(type, Logits::equal, 301)};
}

}  // namespace lanefold
