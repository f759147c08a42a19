// Caches have private layouts, so what writes one and what reads one are always tested together.

#include <algorithm>
#include <cmath>

#include "backends/cases.h"

namespace lanefold {
namespace {

constexpr int kLongestContext = 131072;

/// Deals out a pool's pages in a shuffled order. Page 0 is never dealt, so it stays poisoned.
class Pool {
 public:
  Pool(Random& random, int pages) : free_(random.shuffled(pages)) { std::erase(free_, 0); }

  /// Appends the next `count` tokens of a sequence.
  void extend(Batch& batch, int sequence, int count) {
    Sequence& state = sequences_[sequence];
    while (std::ssize(state.pages) * kPageTokens < state.length + count) {
      state.pages.push_back(free_.at(dealt_++));
    }
    batch.add_sequence(std::vector<TokenId>(count), state.length, state.pages);
    state.length += count;
  }

  /// Starts a sequence that shares the whole pages of another's first `length` tokens.
  void fork(int sequence, int parent, int length) {
    const std::span<const int> shared = std::span(sequences_[parent].pages).first(length / kPageTokens);
    sequences_[sequence] = {{shared.begin(), shared.end()}, length / kPageTokens * kPageTokens};
  }

  /// Starts a sequence at `position` with nothing before it, which suits a window of 1.
  void skip(int sequence, int position) { sequences_[sequence] = {std::vector<int>(position / kPageTokens), position}; }

 private:
  struct Sequence {
    std::vector<int> pages;
    int length = 0;
  };
  std::vector<int> free_;
  size_t dealt_ = 0;
  std::map<int, Sequence> sequences_;
};

/// Fills the cache for one long sequence, then runs prompts and decodes, alone and mixed, in both context buckets.
void add_ragged_steps(Case& c, Random& random, int context) {
  Pool pool(random, context / kPageTokens + 32);
  const auto step = [&](std::initializer_list<std::pair<int, int>> shares) {
    Batch& batch = c.steps.emplace_back();
    for (const auto& [sequence, count] : shares) pool.extend(batch, sequence, count);
  };
  for (int filled = 0; filled < context; filled += 100) step({{0, std::min(100, context - filled)}});
  c.filling_steps = c.steps.size();
  pool.fork(1, 0, 112);
  pool.fork(2, 0, context);
  step({{3, 1}});                                                // a first token, which sees only itself
  step({{3, 1}, {1, 15}, {4, 35}});                              // prompts beside a decode
  step({{1, 1}, {3, 1}, {4, 1}});                                // the last token of a span
  step({{1, 1}});                                                // and the first of the next
  step({{0, 1}});                                                // one long decode
  step({{3, 1}, {0, 1}, {2, 1}, {1, 1}, {4, 1}});                // decodes of every length
  step({{0, 3}, {3, 1}});                                        // a few tokens of one sequence
  step({{4, 1}, {0, context < 300 ? 70 : 21}, {5, 2}, {2, 1}});  // a chunk that crosses into another span
}

bool may_refuse(int head_size, DType type) { return head_size % 8 != 0 || (head_size > 256 && type != DType::bf16); }

struct AttentionShape {
  int head_size = 0;
  int kv_heads = 1;
  int group = 1;
  int context = 0;  // a little short of a span's end
  int window = 0;
  float soft_cap = 0;
  bool sinks = false;
};

Case attention_case(DType type, const AttentionShape& shape, bool partial = false) {
  Random random(shape.head_size + shape.group);
  Case c{
      formatted("{} heads of {} in groups of {}, context {}, window {}, soft cap {}{}", shape.kv_heads, shape.head_size,
                shape.group, shape.context, shape.window, shape.soft_cap, shape.sinks ? ", sinks" : ""),
      Program(type)};
  c.may_be_refused = may_refuse(shape.head_size, type);
  add_ragged_steps(c, random, shape.context);
  Program& program = c.program;
  const Cache cache{shape.kv_heads, shape.head_size};
  const Scoring scoring{program.add(cache), shape.kv_heads * shape.group,
                        0.6F / std::sqrt(static_cast<float>(shape.head_size)), shape.window, shape.soft_cap};
  record(program, KvAppend{program.input(cache.width()), program.input(cache.width()), scoring.cache});
  const ValueId queries = program.input(scoring.query_heads * shape.head_size, type);
  if (partial) {
    record(program, AttentionPartial{queries, scoring, divide_up(limits_for(c.steps).context, kSpanTokens)});
  } else {
    const WeightId sinks = shape.sinks ? add_vector(program, random, scoring.query_heads, 3) : WeightId::none;
    record(program, PagedAttention{queries, scoring, sinks});
  }
  return c;
}

/// A third of the spans are empty, and so are all of the first head's. An empty span's state is NaN.
Case merge_case(DType type, int head_size, int spans, bool sinks) {
  constexpr int kHeads = 5;
  Random random(spans);
  Case c{formatted("merge of {} spans of {}{}", spans, head_size, sinks ? ", sinks" : ""), Program(type),
         plain_steps(random, std::array{1, 7, 9})};
  const int parts = kHeads * spans;
  const ValueId states = c.program.input(parts * head_size);
  const ValueId log_sums = c.program.input(parts);
  const auto filler = [=](int size, float deviation, float empty) {
    return [=](Random& source, int rows) {
      std::vector<float> numbers = source.numbers(rows * parts * size, deviation);
      for (int part = 0; part < rows * parts; ++part) {
        if (part % parts < spans || part % 3 == 1) std::fill_n(&numbers[part * size], size, empty);
      }
      return numbers;
    };
  };
  c.fillers[states] = filler(head_size, 1, NAN);
  c.fillers[log_sums] = filler(1, sinks ? 1 : 8, -INFINITY);
  const WeightId sink_scores = sinks ? add_vector(c.program, random, kHeads) : WeightId::none;
  record(c.program, MergeStates{states, log_sums, kHeads, spans, sink_scores});
  return c;
}

struct RopeShape {
  int head_size = 0;
  int kv_heads = 1;
  int group = 1;
  int pairs = 0;  // 0 for no rope
  bool paired = false;
  float scale = 1;
  bool query_norm = false;
  bool key_norm = false;
  bool value_norm = false;
  int context = 700;
};

Case empty_rope_case(std::string_view op, DType type, const RopeShape& shape) {
  Case c{formatted("{} on {} heads of {} in groups of {}, {} {} pairs times {}, norms {} and {}, context {}", op,
                   shape.kv_heads, shape.head_size, shape.group, shape.pairs, shape.paired ? "adjacent" : "split",
                   shape.scale, shape.query_norm, shape.key_norm, shape.context),
         Program(type)};
  c.may_be_refused = may_refuse(shape.head_size, type);
  return c;
}

Case start_rope_case(std::string_view op, DType type, const RopeShape& shape) {
  Random random(shape.head_size);
  Case c = empty_rope_case(op, type, shape);
  c.steps.resize(2);
  const int chunk = shape.context == kLongestContext ? 2 : 33;
  Pool pool(random, 12);
  pool.skip(0, shape.context - chunk - 1);
  pool.extend(c.steps[0], 0, 1);
  pool.extend(c.steps[1], 1, 2);
  pool.extend(c.steps[1], 0, chunk);
  return c;
}

Rope add_rope(Program& program, const RopeShape& shape) {
  if (shape.pairs == 0) return {};
  return {add_frequencies(program, shape.pairs), shape.paired, shape.scale};
}

/// Shows what a row has just cached. With a window of 1, a sink and a query that is 1 in place i and 0 elsewhere,
/// attention gives the row's values times the logistic function of its key's number i, less the sink.
void record_cache_probe(Case& c, Random& random, CacheId cache_id, int group) {
  const Cache cache = c.program[cache_id];
  const int heads = cache.heads * group;
  const ValueId queries = c.program.input(heads * cache.head_size, c.program.operand_type());
  c.fillers[queries] = [heads, size = cache.head_size](Random& source, int rows) {
    const std::vector<int> places = source.shuffled(size);
    std::vector<float> numbers(rows * heads * size);
    for (int head = 0; head < rows * heads; ++head) numbers[head * size + places[head % size]] = 1;
    return numbers;
  };
  record(c.program, PagedAttention{queries, {cache_id, heads, 1, 1}, add_vector(c.program, random, heads)});
}

FusedRopeQkAppend append_of(Program& program, Random& random, const RopeShape& shape) {
  FusedRopeQkAppend op{.qkv = program.input(shape.kv_heads * (shape.group + 2) * shape.head_size),
                       .query_heads = shape.kv_heads * shape.group,
                       .rope = add_rope(program, shape),
                       .cache = program.add(Cache{shape.kv_heads, shape.head_size})};
  if (shape.query_norm) op.query_norm = add_norm(program, random, shape.head_size, shape.paired ? 1 : 0);
  if (shape.key_norm) op.key_norm = add_norm(program, random, shape.head_size, shape.paired ? 1 : 0);
  if (shape.value_norm) op.value_norm = add_norm(program, random, shape.head_size);
  return op;
}

Case fused_rope_case(DType type, const RopeShape& shape) {
  Random random(shape.pairs);
  Case c = start_rope_case(FusedRopeQkAppend::kName, type, shape);
  const FusedRopeQkAppend op = append_of(c.program, random, shape);
  record(c.program, op);
  record_cache_probe(c, random, op.cache, divide_up(shape.head_size, 32 * shape.kv_heads));
  return c;
}

/// Has steps of one row alone, which each read what those before them appended.
Case rope_attention_case(DType type, const RopeShape& shape, int window = 0) {
  Random random(shape.pairs);
  Case c = empty_rope_case(FusedRopeAttention::kName, type, shape);
  Pool pool(random, shape.context / kPageTokens + 4);
  pool.extend(c.steps.emplace_back(), 0, shape.context - 2);
  for (const int sequence : {1, 0, 0, 1, 0, 0}) pool.extend(c.steps.emplace_back(), sequence, 1);
  const FusedRopeQkAppend append = append_of(c.program, random, shape);
  const Scoring scoring{append.cache, append.query_heads, 0.6F / std::sqrt(static_cast<float>(shape.head_size)),
                        window};
  const WeightId sinks = window > 0 ? add_vector(c.program, random, append.query_heads, 3) : WeightId::none;
  record(c.program, FusedRopeAttention{append, {.scoring = scoring, .sinks = sinks}});
  return c;
}

Case rotate_case(DType type, const RopeShape& shape) {
  Case c = start_rope_case(Rotate::kName, type, shape);
  const ValueId in = c.program.input(shape.kv_heads * shape.group * shape.head_size);
  const Rope rope = add_rope(c.program, shape);
  for (const DType out : {DType::f32, type}) record(c.program, Rotate{in, shape.head_size, rope}, out);
  return c;
}

}  // namespace

Cases rope_cases(DType type) {
  const std::vector<RopeShape> shapes{
      {.head_size = 64, .kv_heads = 3, .group = 3, .pairs = 32},
      {.head_size = 128, .kv_heads = 2, .group = 9, .pairs = 64, .query_norm = true, .key_norm = true},
      {.head_size = 80, .kv_heads = 2, .pairs = 10, .scale = 1.2F, .key_norm = true},
      {.head_size = 256, .group = 2, .pairs = 100, .paired = true, .scale = 0.8F, .query_norm = true, .key_norm = true},
      {.head_size = 24, .kv_heads = 5, .query_norm = true},
      {.head_size = 72, .kv_heads = 2},
      {.head_size = 40, .kv_heads = 2, .pairs = 20, .value_norm = true},
      {.head_size = 512, .group = 2, .pairs = 256, .key_norm = true, .value_norm = true},
      {.head_size = 64, .group = 2, .pairs = 32, .context = kLongestContext},
      {.head_size = 24, .pairs = 12, .paired = true, .context = kLongestContext},
      {.head_size = 13, .kv_heads = 2, .pairs = 5, .key_norm = true},
  };
  Cases cases;
  for (const RopeShape& shape : shapes) {
    cases.push_back(fused_rope_case(type, shape));
    if (shape.pairs > 0) cases.push_back(rotate_case(type, shape));
  }
  return cases;
}

Cases rope_attention_cases(DType type) {
  return {
      rope_attention_case(type, {.head_size = 64, .kv_heads = 2, .group = 4, .pairs = 32, .context = 128}),
      rope_attention_case(
          type, {.head_size = 128, .group = 10, .pairs = 64, .query_norm = true, .key_norm = true, .context = 256}),
      rope_attention_case(
          type, {.head_size = 24, .kv_heads = 3, .pairs = 5, .paired = true, .value_norm = true, .context = 384}, 7),
      rope_attention_case(type, {.head_size = 200, .group = 3, .pairs = 100, .scale = 0.8F, .context = 128}, 50),
      rope_attention_case(type, {.head_size = 16, .group = 11, .context = 40})};
}

Cases attention_cases(DType type) {
  const std::vector<AttentionShape> shapes{
      {.head_size = 64, .kv_heads = 1, .group = 3, .context = 630},
      {.head_size = 128, .kv_heads = 2, .group = 4, .context = 245},
      {.head_size = 24, .kv_heads = 3, .group = 1, .context = 500, .window = 150, .sinks = true},
      {.head_size = 80, .kv_heads = 1, .group = 8, .context = 245, .soft_cap = 2, .sinks = true},
      {.head_size = 256, .kv_heads = 1, .group = 2, .context = 245, .window = 131, .soft_cap = 30},
      {.head_size = 24, .kv_heads = 2, .group = 19, .context = 245, .window = 7},
      {.head_size = 13, .kv_heads = 2, .group = 2, .context = 245},
      {.head_size = 488, .kv_heads = 1, .group = 2, .context = 245},
  };
  Cases cases;
  for (const AttentionShape& shape : shapes) cases.push_back(attention_case(type, shape));
  return cases;
}

Cases attention_part_cases(DType type) {
  return {attention_case(type, {.head_size = 64, .kv_heads = 2, .group = 3, .context = 245}, true),
          attention_case(type, {.head_size = 24, .group = 4, .context = 500, .window = 150, .soft_cap = 2}, true),
          merge_case(type, 24, 1, false),
          merge_case(type, 80, 5, true),
          merge_case(type, 256, 3, false),
          merge_case(type, 128, 70, true),
          merge_case(type, 8, 140, false)};
}

}  // namespace lanefold
