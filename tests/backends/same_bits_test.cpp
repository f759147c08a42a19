// A request's numbers depend on nothing but the request.

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "backends/devices.h"
#include "backends/formats.h"
#include "backends/inputs.h"
#include "backends/transformer.h"
#include "backends/walk.h"
#include "ops/reference.h"
#include "plan/plan.h"
#include "support/results.h"

namespace lanefold {
namespace {

constexpr int kPrompt = 300;  // three spans, and both context buckets
constexpr std::array<std::string_view, 2> kLaunchFeatures{"graphs", "dependent_launch"};
constexpr TransformerShape kWide{.hidden = 2056, .head_size = 128, .query_heads = 1, .mlp = 40, .vocabulary = 35};

/// For each output: its hidden state, its logits and, if there is a sampler, its token and log-probability.
using Outcome = std::map<Place, std::vector<float>>;

Outcome serve(const Target& target, const Transformer& model, const Serving& serving) {
  const Steps steps = steps_of(serving, model.shape.vocabulary);
  const auto plan = must(Plan::load(must(bind_program(model.program, target, limits_for(steps.batches)))));
  must(plan->poison());
  Outcome outcome;
  for (const Batch& batch : steps.batches) {
    const std::vector<Choice> choices = must(plan->run(batch));
    const std::span<const Place> places = std::span(steps.places).subspan(outcome.size(), batch.outputs.size());
    if (places.empty()) continue;
    for (const ValueId id : {model.hidden, model.logits}) {
      const std::vector<float> numbers = must(plan->read(id, static_cast<int>(places.size())));
      const size_t width = model.program[id].width;
      for (size_t i = 0; i < places.size(); ++i) {
        std::copy_n(&numbers[i * width], width, std::back_inserter(outcome[places[i]]));
      }
    }
    for (size_t i = 0; i < choices.size(); ++i) {
      outcome[places[i]].push_back(static_cast<float>(choices[i].token));
      outcome[places[i]].push_back(choices[i].logprob);
    }
  }
  return outcome;
}

testing::AssertionResult same_bits(const Outcome& one, const Outcome& other) {
  const auto same = [](float a, float b) {
    return std::isfinite(a) && std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
  };
  std::string shown;
  int count = 0;
  for (const auto& [place, numbers] : one) {
    const auto [mine, theirs] = std::ranges::mismatch(numbers, other.at(place), same);
    if (mine == numbers.end() || ++count > 3) continue;
    shown += formatted("\n  sequence {}, position {}, column {}: {} against {}", place.sequence, place.position,
                       mine - numbers.begin(), *mine, *theirs);
  }
  if (count == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << count << " of " << one.size() << " outputs differ" << shown;
}

/// Has a step in every bucket of rows, and decodes in both buckets of context.
Serving uneven_chunks(int length) { return {{length}, {1, 3, 7, 2, 16, 20, 40, 1, 130, 1, 70, 1, 1, 4}}; }

void expect_chunks_agree(const Target& target, const Transformer& model, int length, std::span<const int> chunks,
                         int stride = 1) {
  const Outcome whole = serve(target, model, {{length}, {length}, true, stride});
  for (const int chunk : chunks) {
    EXPECT_TRUE(same_bits(whole, serve(target, model, {{length}, {chunk}, true, stride})))
        << "chunks of " << chunk << " with " << name_of(model.program.operand_type());
  }
}

/// The batch shrinks from 70 sequences to one as they end.
void expect_batches_agree(const Target& target, const Transformer& model, int longest, int stride = 1) {
  std::vector<int> lengths(70, longest);
  for (int s = 1; s < std::ssize(lengths); ++s) lengths[s] = 1 + longest / (s + 1);
  const Outcome alone = serve(target, model, {lengths, {longest}, false, stride});
  EXPECT_TRUE(same_bits(alone, serve(target, model, {lengths, {1}, true, stride}))) << "decoding together";
  EXPECT_TRUE(same_bits(alone, serve(target, model, {lengths, {1, 1, 21, 1, 2}, true, stride})))
      << "prompts beside decodes";
}

/// Each linear, expert and attention port, and each of their ops, which takes away all its ports.
std::set<std::string_view> replaceable_names(const BackendTable& table) {
  std::set<std::string_view> names{FusedLinear::kName, PagedAttention::kName, FusedRopeAttention::kName,
                                   FusedMoe::kName,    FusedRoutedMoe::kName, SsmUpdate::kName};
  for (const Port& port : table.ports) {
    if (port.op.ends_with(Linear::kName) || port.op.starts_with(PagedAttention::kName) ||
        port.op == FusedRopeAttention::kName)
      names.insert(port.name);
  }
  return names;
}

void expect_ports_agree(const Target& target, const Transformer& model, const Serving& serving) {
  const Outcome usual = serve(target, model, serving);
  const std::vector<Batch> batches = steps_of(serving, model.shape.vocabulary).batches;
  std::set<std::vector<const Port*>> routes;
  const auto takes_new_route = [&](const Target& candidate) {
    const Result<Binding> binding = bind_program(model.program, candidate, limits_for(batches));
    if (!binding) return false;  // it was the only port of an op that has no expansion
    const size_t known = routes.size();
    for (const Batch& batch : batches) routes.insert(ports_for(*binding, batch));
    return routes.size() > known;
  };
  ASSERT_TRUE(takes_new_route(target));
  int compared = 0;
  for (const std::string_view name : replaceable_names(*target.table)) {
    if (!takes_new_route(without(target, name))) continue;
    ++compared;
    EXPECT_TRUE(same_bits(usual, serve(without(target, name), model, serving)))
        << "without " << name << ", with " << name_of(model.program.operand_type());
  }
  EXPECT_TRUE(compared >= 2 || !target.disabled.names().empty()) << "not even the two expansions were run";
}

void expect_features_agree(const Target& target, const Transformer& model, const Serving& serving) {
  const Outcome usual = serve(target, model, serving);
  Target plainest = target;
  for (const std::string_view feature : kLaunchFeatures) {
    EXPECT_TRUE(same_bits(usual, serve(without(target, feature), model, serving))) << "without " << feature;
    plainest = without(plainest, feature);
  }
  EXPECT_TRUE(same_bits(usual, serve(plainest, model, serving))) << "without any feature";
}

double squared_distance(std::span<const double> one, const auto& other) {
  double sum = 0;
  for (size_t i = 0; i < one.size(); ++i) sum += (one[i] - other[i]) * (one[i] - other[i]);
  return sum;
}

// The other tests would pass on numbers that were all wrong alike.
TEST_P(SameBits, TheModelErrsAtMostTwiceAsMuchAsItsRoundingMust) {
  const Serving serving{{40, 3}, {40}};
  for (const DType type : kOperandTypes) {
    const Transformer model(type, {});
    const Steps steps = steps_of(serving, model.shape.vocabulary);
    Reference exact(model.program, Reference::Rounding::none);
    Reference rounded(model.program, Reference::Rounding::as_declared);
    exact.run(steps.batches.front());
    rounded.run(steps.batches.front());
    std::vector<float> logits;
    for (const auto& [place, numbers] : serve(target(), model, serving)) {
      logits.insert(logits.end(), numbers.end() - model.shape.vocabulary, numbers.end());
    }
    EXPECT_LE(squared_distance(exact.all(model.logits), logits),
              4 * squared_distance(exact.all(model.logits), rounded.all(model.logits)))
        << name_of(type);
  }
}

TEST_P(SameBits, AcrossChunkSizes) {
  expect_chunks_agree(target(), Transformer(DType::f16, {}), kPrompt, std::array{1, 3, 7, 16, 40, 130});
  expect_chunks_agree(target(), Transformer(DType::bf16, {}), kPrompt, std::array{simulated() ? 7 : 1, 40});
  expect_chunks_agree(target(), Transformer(DType::f16, kWide), 34, std::array{1, 3, 7, 16});
}

TEST_P(SameBits, AloneAndInABatch) {
  for (const DType type : kOperandTypes) {
    expect_batches_agree(target(), Transformer(type, {.samples = type == DType::f16}), 40);
  }
}

// What only the other rows would read may be left as poison.
TEST_P(SameBits, WhicheverRowsAreOutputs) {
  const TransformerShape wide{.hidden = 256, .head_size = 40, .query_heads = 7, .mlp = 256, .vocabulary = 35};
  const TransformerShape quantized{.hidden = 256, .query_heads = 4, .mlp = 256, .vocabulary = 35, .scheme = kQ4K};
  for (const TransformerShape& shape : {wide, quantized}) {
    const Transformer model(DType::f16, shape);
    const std::vector<int> lengths{simulated() ? 30 : 140, 9};
    const Outcome all = serve(target(), model, {lengths, {lengths.front()}});
    for (const int stride : {2, 29}) {
      EXPECT_TRUE(same_bits(serve(target(), model, {lengths, {70, 3}, true, stride}), all)) << "one row in " << stride;
    }
  }
}

TEST_P(SameBits, InAQuantizedModel) {
  const Transformer nested(DType::f16, {.hidden = 256, .query_heads = 4, .mlp = 256, .vocabulary = 35, .scheme = kQ4K});
  const Transformer ternary(DType::bf16, {.vocabulary = 35, .scheme = kTernary, .bitlinear = true});
  for (const Transformer* model : {&nested, &ternary}) {
    const std::vector<int> lengths{simulated() ? 20 : 140, 9, 5, 2};
    const Outcome alone = serve(target(), *model, {lengths, {lengths.front()}, false});
    EXPECT_TRUE(same_bits(alone, serve(target(), *model, {lengths, {1, 7, 1, 3}})));
  }
  expect_ports_agree(target(), nested, {{simulated() ? 22 : 140}, {1, 3, 18, 118}});
}

// Run one after another, the sequences all have the same slot, which must carry nothing over.
TEST_P(SameBits, InAHybridModel) {
  const Transformer plain(
      DType::bf16, {.hidden = 72, .head_size = 16, .query_heads = 2, .mlp = 40, .vocabulary = 35, .hybrid = true});
  const Transformer quantized(
      DType::f16,
      {.hidden = 288, .head_size = 16, .query_heads = 2, .mlp = 160, .vocabulary = 35, .scheme = kQ4, .hybrid = true});
  for (const Transformer* model : {&plain, &quantized}) {
    const std::vector<int> lengths{simulated() ? 70 : 600, 9, 5, 2};
    const Outcome alone = serve(target(), *model, {lengths, {lengths.front()}, false});
    EXPECT_TRUE(same_bits(alone, serve(target(), *model, {lengths, {1, 7, 1, 3, 21}})));
    if (simulated()) continue;
    expect_chunks_agree(target(), *model, kPrompt, std::array{1, 3, 7, 16, 40, 130});
    expect_batches_agree(target(), *model, 40);
    expect_ports_agree(target(), *model, uneven_chunks(kPrompt));
  }
  if (simulated()) expect_ports_agree(target(), quantized, {{6}, {1, 3, 2}});
}

TEST_P(SameBits, BehindANarrowRouter) {
  const Transformer model(
      DType::f16, {.hidden = 1032, .head_size = 16, .query_heads = 2, .mlp = 40, .vocabulary = 35, .hybrid = true});
  expect_chunks_agree(target(), model, simulated() ? 4 : 70, std::array{1, 2});
}

TEST_P(SameBits, AcrossThreadCounts) {
  if (target().device.kind != BackendKind::cpu) GTEST_SKIP() << "a GPU's count of units is not ours to choose";
  for (const TransformerShape& shape : {TransformerShape{.samples = true}, kWide, TransformerShape{.hybrid = true}}) {
    const Transformer model(DType::f16, shape);
    Target threaded = target();
    threaded.device.units = 1;
    const Outcome single = serve(threaded, model, uneven_chunks(kPrompt));
    for (const int threads : {2, 3, 5}) {
      threaded.device.units = threads;
      EXPECT_TRUE(same_bits(single, serve(threaded, model, uneven_chunks(kPrompt)))) << threads << " threads";
    }
  }
}

TEST_P(SameBits, WhicheverPortIsBound) {
  for (const DType type : kOperandTypes) expect_ports_agree(target(), Transformer(type, {}), uneven_chunks(kPrompt));
  expect_ports_agree(target(), Transformer(DType::f16, kWide), uneven_chunks(49));
}

TEST_P(SameBits, HoweverKernelsAreLaunched) {
  if (target().device.kind == BackendKind::cpu) GTEST_SKIP() << "the CPU has one way to launch";
  for (const std::string_view feature : kLaunchFeatures) {
    EXPECT_EQ(std::ranges::count(target().table->features, feature), 1) << feature;
  }
  // Buckets come round again with other lengths and pages, which a replayed graph must notice.
  expect_features_agree(target(), Transformer(DType::f16, {.samples = true}),
                        {{kPrompt, 9, 5, 2}, {1, 3, 1, 1, 60}, true, 4});
}

TEST_P(SameBits, AtTheSizeOfARealModel) {
  if (!real_gpu()) GTEST_SKIP() << "only a real GPU runs this in seconds";
  constexpr int kLength = 1500;
  constexpr int kStride = 7;
  const Transformer dense(DType::bf16, {.hidden = 2048,
                                        .head_size = 128,
                                        .kv_heads = 4,
                                        .query_heads = 16,
                                        .mlp = 5632,
                                        .vocabulary = 128256,
                                        .samples = true});
  const Transformer hybrid(
      DType::f16, {.hidden = 2048, .head_size = 128, .query_heads = 16, .mlp = 768, .scheme = kQ4K, .hybrid = true});
  Serving uneven = uneven_chunks(kLength);
  uneven.output_stride = kStride;
  for (const Transformer* model : {&dense, &hybrid}) {
    expect_chunks_agree(target(), *model, kLength, std::array{1, 7, 40, 512}, kStride);
    expect_batches_agree(target(), *model, kLength, 3 * kStride);
    expect_ports_agree(target(), *model, uneven);
    expect_features_agree(target(), *model, uneven);
  }
}

}  // namespace
}  // namespace lanefold
