#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "backends/inputs.h"
#include "backends/transformer.h"
#include "ops/reference.h"
#include "ops/sample_math.h"
#include "support/results.h"

namespace lanefold {
namespace {

TEST(Philox, GivesRandom123sKnownAnswers) {
  const auto words = [](PhiloxWords counter, uint64_t key) { return std::to_array(philox(counter, key).word); };
  using Words = std::array<uint32_t, 4>;
  EXPECT_EQ(words({}, 0), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(words({{~0U, ~0U, ~0U, ~0U}}, ~uint64_t{0}), (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(words({{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}}, 0x299f31d0a4093822),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Noise, StaysWithinItsReach) {
  const auto gumbel = [](uint32_t bits) { return -std::log(-std::log(open_unit_interval(bits))); };
  EXPECT_LT(gumbel(~0U) - gumbel(0), kNoiseReach);
}

TEST(Ranks, OrderByScoreAndThenByTheLowerToken) {
  const std::array rising{NAN, -INFINITY, -2.0F, -1e-40F, 0.0F, 1e-40F, 3.0F, INFINITY};
  for (size_t i = 1; i < rising.size(); ++i) {
    EXPECT_LT(rank_of(rising[i - 1], 0), rank_of(rising[i], 9));
    EXPECT_EQ(from_ordered_bits(ordered_bits(rising[i])), rising[i]);
  }
  EXPECT_GT(rank_of(-0.0F, 3), rank_of(0.0F, 4));
  EXPECT_EQ(token_of(rank_of(1, 128255)), 128255);
}

/// Appends `op`, or its expansion all the way down if it is called `name`.
void append_expanding(Program& program, const Op& op, std::string_view name, Bucket bucket) {
  if (kind_of(op).name != name) return program.append(op);
  for (const Op& part : expansion_of(op, program, bucket)) append_expanding(program, part, name, bucket);
}

Program expanded(const Program& original, std::string_view name, Bucket bucket) {
  // A program's head begins at a fixed count of ops, so the copy is recorded afresh with the same ids.
  Program program(original.operand_type());
  for (const Weight& weight : original.weights()) program.add(weight);
  for (const Cache& cache : original.caches()) program.add(cache);
  for (const State& state : original.states()) program.add(state);
  for (const Value& value : original.values()) program.output(ValueId::none, value.width, value.type);
  for (const Op& op : original.ops()) {
    if (std::holds_alternative<SelectRows>(op)) program.begin_head();
    append_expanding(program, op, name, bucket);
  }
  return program;
}

/// Gives the names of the fused ops that the model has.
std::set<std::string_view> expect_equal_expansions(bool hybrid) {
  Transformer model(DType::f16, {.hidden = 24,
                                 .head_size = 8,
                                 .kv_heads = 2,
                                 .query_heads = 4,
                                 .mlp = 40,
                                 .samples = true,
                                 .bitlinear = !hybrid,
                                 .hybrid = hybrid});
  Random random(1);
  record(model.program, FusedAddRmsNorm{model.hidden, model.hidden, add_norm(model.program, random, 24, 1)});
  const Batch batch = steps_of({.lengths = {290, 3, 20}, .chunks = {290}, .output_stride = 9}, 99).batches.front();
  Reference fused(model.program, Reference::Rounding::none);
  fused.run(batch);

  std::set<std::string_view> names;
  for (const OpKind& kind : op_kinds()) {
    if (!kind.fused) continue;
    // The parts of this op appear only once it is expanded.
    const std::string_view outer = hybrid ? FusedRoutedMoe::kName : FusedRopeAttention::kName;
    const Program before = kind.name == outer ? model.program : expanded(model.program, outer, {313, 400});
    const Program program = expanded(before, kind.name, {313, 400});
    must(program.status());
    if (program.ops().size() == before.ops().size()) continue;
    names.insert(kind.name);
    Reference parts(program, Reference::Rounding::none);
    parts.run(batch);
    for (size_t value = 0; value < model.program.values().size(); ++value) {
      const auto id = static_cast<ValueId>(value);
      EXPECT_TRUE(
          std::ranges::equal(fused.all(id), parts.all(id), [](double a, double b) { return std::abs(a - b) < 1e-9; }))
          << "value " << value << " with " << kind.name << " expanded";
    }
  }
  return names;
}

TEST(Expansions, EqualTheirFusedOpsOnTheReference) {
  std::set<std::string_view> tried = expect_equal_expansions(false);
  tried.merge(expect_equal_expansions(true));
  for (const OpKind& kind : op_kinds()) EXPECT_EQ(tried.contains(kind.name), kind.fused) << kind.name;
}

/// Which rows of four logits nearly tie, if rounding moves each row's first two logits by 0.01.
std::vector<bool> near_ties(Route op, std::vector<float> logits) {
  Program program(DType::f16);
  op.logits = program.input(4);
  record(program, op);
  must(program.status());
  Random random(1);
  const int rows = static_cast<int>(logits.size() / 4);
  const Batch batch = plain_batch(random, rows);
  Reference exact(program, Reference::Rounding::none);
  exact.write(op.logits, logits);
  exact.run(batch);
  for (size_t i = 0; i < logits.size(); ++i) logits[i] += i % 4 < 2 ? 0.01F : 0;
  Reference rounded(program, Reference::Rounding::as_declared);
  rounded.write(op.logits, logits);
  rounded.run(batch);
  std::vector<bool> ties(rows);
  for (int r = 0; r < rows; ++r) ties[r] = exact.nearly_ties(r, rounded);
  return ties;
}

TEST(Reference, FindsTheRowsWhoseExpertsNearlyTie) {
  const std::vector<float> logits{1, -2, 0, -2, 1, -2, 0.95F, -2, 1, -1, 0, 0.05F};
  EXPECT_EQ(near_ties({.chosen = 1}, logits), (std::vector{false, true, false}));
  EXPECT_EQ(near_ties({.chosen = 4}, logits), (std::vector{false, false, false}));
  const Route grouped{.chosen = 2, .scores = RouterScores::sigmoid, .groups = 2};
  EXPECT_EQ(near_ties(grouped, logits), (std::vector{false, true, true}));
}

struct Misshapen {
  std::string_view message;
  std::function<void(Program&)> record_it;
};

WeightId zeros(Program& program, int rows, int columns = 1) {
  return program.add(Weight::from_numbers("w", std::vector<float>(rows * columns), columns));
}

TEST(ShapeRules, NameTheOpAndTheBadShape) {
  constexpr DType kHalf = DType::f16;
  const std::vector<Misshapen> table{
      {"add: an input has 9 columns of f32 where 8 of f32", [](Program& p) { record(p, Add{p.input(8), p.input(9)}); }},
      {"activate: an input has 8 columns of f16", [](Program& p) { record(p, Activate{p.input(8, kHalf)}); }},
      {"slice: an input has 8 columns of f32 where 9", [](Program& p) { record(p, Slice{p.input(8), 4, 5}); }},
      {"select_rows: ", [](Program& p) { record(p, SelectRows{p.input(8, kHalf)}); }},
      {"rms_norm: an input has 9", [](Program& p) { record(p, RmsNorm{p.input(9), {zeros(p, 4)}}); }},
      {"layer_norm: w is 7 by 1 where 8 by 1",
       [](Program& p) { record(p, LayerNorm{p.input(8), zeros(p, 8), zeros(p, 7)}); }},
      {"fused_add_rms_norm: an input has 7",
       [](Program& p) { record(p, FusedAddRmsNorm{p.input(8), p.input(7), {zeros(p, 8)}}); }},
      {"linear: an input has 8 columns of f32 where 8 of f16",
       [](Program& p) { record(p, Linear{p.input(8), {zeros(p, 3, 8)}}); }},
      {"linear: w is 4 by 1 where 3 by 1",
       [](Program& p) { record(p, Linear{p.input(8, kHalf), {zeros(p, 3, 8), zeros(p, 4)}}); }},
      {"fused_linear: w is 4 by 8 where 3 by 8",
       [](Program& p) {
         record(p, FusedLinear{.in = p.input(8, kHalf), .projection = {zeros(p, 3, 8)}, .up = {zeros(p, 4, 8)}});
       }},
      {"rope: w is 5 by 1 where 4 by 1", [](Program& p) { record(p, Rotate{p.input(16), 8, {zeros(p, 5)}}); }},
      {"kv_append: an input has 8",
       [](Program& p) { record(p, KvAppend{p.input(16), p.input(8), p.add(Cache{2, 8})}); }},
      {"fused_rope_qk_append: an input has 24 columns of f32 where 32",
       [](Program& p) {
         record(p, FusedRopeQkAppend{.qkv = p.input(24), .query_heads = 2, .cache = p.add(Cache{1, 8})});
       }},
      {"paged_attention: 3 query heads cannot share 2 KV heads",
       [](Program& p) { record(p, PagedAttention{p.input(24, kHalf), {p.add(Cache{2, 8}), 3}}); }},
      {"paged_attention_merge_states: an input has 5",
       [](Program& p) { record(p, MergeStates{p.input(48), p.input(5), 2, 3}); }},
      {"rejection_sample: an input has 1 columns of f32 where 1 of i32",
       [](Program& p) { record(p, RejectionSample{p.input(8), p.input(1)}); }},
  };
  for (const Misshapen& entry : table) {
    Program program(kHalf);
    entry.record_it(program);
    record(program, Add{program.input(1), program.input(2)});  // a later error must not replace the first
    EXPECT_TRUE(refused(program.status(), ErrorKind::bad_input, entry.message)) << entry.message;
  }
}

// Ports and the reference both read weights through this, so comparing them cannot test it.
TEST(Weight, ReadsRowsAcrossPartsTypesAndStrides) {
  const std::array<uint16_t, 6> transposed{to_bf16(7), to_bf16(10), to_bf16(8), to_bf16(11), to_bf16(9), to_bf16(12)};
  Weight weight = Weight::from_numbers("first", {1, 2, 3, 4, 5, 6}, 3);
  weight.parts.push_back({.type = DType::bf16,
                          .rows = 2,
                          .data = reinterpret_cast<const std::byte*>(transposed.data()),
                          .row_stride = 1,
                          .column_stride = 2});
  EXPECT_EQ(weight.type(), DType::f32);
  EXPECT_EQ(weight.read_all(), (std::vector<float>{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}));
  std::array<uint16_t, 6> middle{};
  weight.read_rows(1, 2, DType::f16, reinterpret_cast<std::byte*>(middle.data()));
  for (size_t i = 0; i < middle.size(); ++i) EXPECT_EQ(from_f16(middle[i]), 4 + i);
}

TEST(Weight, ASeededOneHasItsMeanAndDeviation) {
  const Weight weight{{{.source = WeightPart::Source::seeded, .rows = 200, .seed = 4, .mean = 1, .deviation = 3}}, 200};
  double sum = 0;
  double squares = 0;
  for (const float number : weight.read_all()) {
    sum += number;
    squares += (number - 1) * (number - 1);
  }
  EXPECT_NEAR(sum / 40000, 1, 0.06);  // four standard errors
  EXPECT_NEAR(squares / 40000, 9, 0.17);
}

}  // namespace
}  // namespace lanefold
