#include "backends/transformer.h"

#include <algorithm>
#include <cmath>

#include "backends/formats.h"
#include "backends/inputs.h"

namespace lanefold {
namespace {

class Recorder {
 public:
  Recorder(Program& program, const TransformerShape& shape) : program_(program), shape_(shape) {}

  WeightPart matrix(int outputs, int inputs) {
    WeightPart part{.name = "matrix",
                    .source = WeightPart::Source::seeded,
                    .type = program_.operand_type(),
                    .rows = outputs,
                    .seed = random_.bits(),
                    .deviation = 1 / std::sqrt(static_cast<float>(inputs))};
    if (shape_.scheme) part.format = format_with(*shape_.scheme);
    return part;
  }

  Projection projection(int outputs, int inputs, bool bias = false, int experts = 1) {
    std::vector<WeightPart> parts(experts);
    for (WeightPart& part : parts) part = matrix(outputs, inputs);
    return {program_.add(Weight::bank(parts, inputs)),
            bias ? add_vector(program_, random_, experts * outputs) : WeightId::none};
  }

  Norm norm(int size, bool unusual = false) { return add_norm(program_, random_, size, unusual ? 1 : 0); }

  ValueId attention(ValueId x, bool unusual) {
    const int size = shape_.head_size;
    const int width = (shape_.query_heads + 2 * shape_.kv_heads) * size;
    FusedRopeQkAppend append{
        .qkv = begin_block({x, norm(shape_.hidden, unusual), projection(width, shape_.hidden, unusual)}),
        .query_heads = shape_.query_heads,
        .rope = {add_frequencies(program_, unusual ? size / 4 : size / 2), unusual},
        .cache = program_.add(Cache{shape_.kv_heads, size})};
    PagedAttention attend{.scoring = {append.cache, shape_.query_heads, 1 / std::sqrt(static_cast<float>(size))}};
    if (unusual) {
      append.query_norm = norm(size);
      append.key_norm = norm(size);
      attend.scoring.window = 150;
      attend.scoring.soft_cap = 20;
      attend.sinks = add_vector(program_, random_, shape_.query_heads);
    }
    return record(program_, FusedLinear{.in = record(program_, FusedRopeAttention{append, attend}),
                                        .projection = projection(shape_.hidden, shape_.query_heads * size, unusual),
                                        .residual = x});
  }

  ValueId mlp(ValueId x, bool unusual) {
    const FusedLinear gate{x, norm(shape_.hidden, unusual), projection(shape_.mlp, shape_.hidden, unusual),
                           unusual ? Activation::gelu_tanh : Activation::silu,
                           projection(shape_.mlp, shape_.hidden, unusual)};
    return record(program_, FusedLinear{.in = begin_block(gate, program_.operand_type()),
                                        .projection = projection(shape_.hidden, shape_.mlp, unusual),
                                        .residual = x});
  }

  /// A projection gives the convolution's input, the gate, and two numbers for each head.
  ValueId recurrence(ValueId x, bool delta_net) {
    constexpr int kTaps = 4;
    const int heads = shape_.query_heads;
    const int width = heads * shape_.head_size;
    const int channels = width + 2 * shape_.head_size;
    const ValueId in = begin_block({x, norm(shape_.hidden), projection(channels + width + 2 * heads, shape_.hidden)});
    const ValueId mixed =
        record(program_, CausalConv{{in}, channels, kTaps, add_vector(program_, random_, channels * kTaps)});
    const Columns gate{in, channels};
    const Decay decay = add_decay(program_, random_, {in, channels + width}, heads);
    FusedLinear last{.projection = projection(shape_.hidden, width), .residual = x};
    if (delta_net) {
      const GatedDeltaRule rule{
          mixed, 1, shape_.head_size, heads, shape_.head_size, false, decay, {in, channels + width + heads}};
      last.in = record(program_, GroupNorm{record(program_, rule), shape_.head_size, norm(shape_.head_size), gate},
                       program_.operand_type());
    } else {
      const SsmScan scan{
          mixed, heads, shape_.head_size, 1, shape_.head_size, decay, add_vector(program_, random_, heads, 1)};
      last.in = record(program_, SsmUpdate{scan, gate});
      last.norm = norm(width);
    }
    return record(program_, last);
  }

  ValueId mixture(ValueId x, bool unusual) {
    const int experts = unusual ? 4 : 12;
    const Norm before = norm(shape_.hidden);
    // A router's weights are seldom quantised.
    const Projection router = unusual ? projection(experts, shape_.hidden)
                                      : Projection{add_matrix(program_, random_, experts, shape_.hidden)};
    const Route route{begin_block({x, before, router}), unusual ? 2 : 3,
                      unusual ? RouterScores::sigmoid : RouterScores::softmax};
    const auto bank = [&](int outputs, int inputs) { return projection(outputs, inputs, unusual, experts); };
    const FusedMoe mixture{.in = x,
                           .norm = before,
                           .projection = bank(shape_.mlp, shape_.hidden),
                           .gating = unusual ? Gating{Activation::quick_gelu, 2, 1} : Gating{Activation::silu},
                           .up = bank(shape_.mlp, shape_.hidden),
                           .down = bank(shape_.hidden, shape_.mlp),
                           .residual = x};
    return record(program_, FusedRoutedMoe{route, mixture});
  }

 private:
  ValueId begin_block(const FusedLinear& op, DType type = DType::f32) {
    return shape_.bitlinear ? record(program_, BitLinear{op}, type) : record(program_, op, type);
  }

  Program& program_;
  TransformerShape shape_;
  Random random_{3};
};

}  // namespace

Transformer::Transformer(DType type, const TransformerShape& transformer_shape)
    : shape(transformer_shape), program(type) {
  Recorder recorder(program, shape);
  const Projection table = recorder.projection(shape.vocabulary, shape.hidden);
  ValueId x = record(program, Embed{.table = table.weight, .scale = std::sqrt(static_cast<float>(shape.hidden))});
  for (const bool unusual : {false, true}) {
    x = shape.hybrid ? recorder.mixture(recorder.recurrence(x, unusual), unusual)
                     : recorder.mlp(recorder.attention(x, unusual), unusual);
  }
  hidden = program.pin(record(program, SelectRows{x}));
  logits = program.pin(record(program, FusedLinear{hidden, recorder.norm(shape.hidden), table}));
  if (shape.samples) record_sampler(program, logits);
}

Steps steps_of(const Serving& serving, int vocabulary) {
  const auto count = static_cast<int>(serving.lengths.size());
  const int pages_each = divide_up(std::ranges::max(serving.lengths), kPageTokens);
  const std::vector<int> pages = Random(serving.chunks.front()).shuffled(count * pages_each);
  std::vector<int> done(count);
  Steps steps;
  while (done != serving.lengths) {
    const size_t turn = steps.batches.size();
    Batch& batch = steps.batches.emplace_back();
    for (int s = 0; s < count && (serving.together || batch.rows.empty()); ++s) {
      const int chunk = std::min(serving.chunks[(turn + s) % serving.chunks.size()], serving.lengths[s] - done[s]);
      if (chunk == 0) continue;
      const std::vector<TokenId> tokens = Random(s).tokens(done[s] + chunk, vocabulary);
      const RowRange range =
          batch.add_sequence(std::span(tokens).last(chunk), done[s],
                             std::span(pages).subspan(s * pages_each, pages_each), serving.together ? s : 0);
      for (int row = range.first; row < range.first + chunk; ++row) {
        const int position = done[s]++;
        if (position % serving.output_stride != 0) continue;
        batch.add_output(row, {.top_k = s % 3 * 20, .temperature = s % 2 == 0 ? 5.0F : 0.0F, .seed = 11U + s});
        steps.places.push_back({s, position});
      }
    }
  }
  return steps;
}

}  // namespace lanefold
