// Norms and BitNet's quantiser, with one block for each row or head.

#include "backends/gpu/kernels/norm_row.h"

namespace lanefold::gpu {
namespace {

constexpr int kNormThreads = 128;
using NormReducer = BlockReducer<kNormThreads>;

struct RmsArguments {
  const float* in;
  const float* residual;  // null, or added to `in` and kept in `sum`
  float* sum;
  NormArguments norm;
  int width;
  Destination out;
};

KERNEL(kNormThreads) rms_norm(RmsArguments a) {
  const RowPrologue<kNormThreads> prologue(a.norm, a.width, false);
  await_inputs();
  const size_t first = static_cast<size_t>(block_x()) * a.width;
  if (a.residual != nullptr) {
    const auto add = [&](int i) {
      Quad sum = load_quad(a.in + first + 4 * i);
      const Quad residual = load_quad(a.residual + first + 4 * i);
      UNROLL
      for (int j = 0; j < 4; ++j) sum.at[j] += residual.at[j];
      return sum;
    };
    // Each thread reads back only the quads that it wrote, so no barrier is needed.
    for_each_loaded<kNormThreads, 8>(a.width / 4, add,
                                     [&](int i, const Quad& sum) { reinterpret_cast<Quad*>(a.sum + first)[i] = sum; });
  }
  const float* x = (a.residual != nullptr ? a.sum : a.in) + first;
  prologue.apply(x, shared_memory<NormPartials>(), a.out, first);
}

struct RmsNormKernel {
  static constexpr std::string_view kName = RmsNorm::kName;
  static constexpr std::string_view kServes = "widths that are multiples of 4";

  template <class NormOp>
  static bool accepts(const NormOp& op, const Site& site) {
    return (*site.program)[op.norm.weight].rows() % 4 == 0;
  }

  static void launch(const RmsNorm& op, const GpuCall& call) {
    launch(FusedAddRmsNorm{.in = op.in, .norm = op.norm, .out = op.out}, call);
  }

  static void launch(const FusedAddRmsNorm& op, const GpuCall& call) {
    const int width = (*call.program)[op.norm.weight].rows();
    call.stream->launch(rms_norm, {{call.rows * (width_of(call, op.in) / width)}, kNormThreads, sizeof(NormPartials)},
                        {call.address<float>(op.in), call.address<float>(op.residual), call.address<float>(op.sum),
                         arguments_of(call, op.norm), width, destination(call, op.out)});
  }
};

struct FusedAddRmsNormKernel : RmsNormKernel {
  static constexpr std::string_view kName = FusedAddRmsNorm::kName;
};

struct GroupArguments {
  Input in;
  Input gate;
  NormArguments norm;
  int weight_length;
  int size;
  Destination out;
};

KERNEL(kNormThreads) group_norm(GroupArguments a) {
  await_inputs();
  const int first = block_y() * a.size;
  const auto load = [&](int i) { return a.in(block_x(), first + i); };
  float squares = 0;
  for_each_loaded<kNormThreads, 8>(a.size, load, [&](int, float x) { squares = fmaf(x, x, squares); });
  squares = shared_memory<NormReducer>().reduce(squares, Sum());
  const float scale = fast_reciprocal_root(squares / static_cast<float>(a.size) + a.norm.epsilon);
  const float* weight = a.norm.weight + first % a.weight_length;
  const auto normed = [&](int i) {
    const float gate = a.gate.data != nullptr ? apply(Activation::silu, a.gate(block_x(), first + i)) : 1;
    return load(i) * scale * (weight[i] + a.norm.offset) * gate;
  };
  for_each_loaded<kNormThreads, 4>(
      a.size, normed, [&](int i, float y) { a.out.store(static_cast<size_t>(block_x()) * a.in.width + first + i, y); });
}

struct GroupNormKernel {
  static constexpr std::string_view kName = GroupNorm::kName;

  static void launch(const GroupNorm& op, const GpuCall& call) {
    call.stream->launch(group_norm, {{call.rows, width_of(call, op.in) / op.size}, kNormThreads, sizeof(NormReducer)},
                        {input(call, op.in), input(call, op.gate), arguments_of(call, op.norm),
                         (*call.program)[op.norm.weight].rows(), op.size, destination(call, op.out)});
  }
};

struct QuantizeArguments {
  const float* in;
  int width;
  Destination out;
};

KERNEL(kNormThreads) quantize_rows(QuantizeArguments a) {
  await_inputs();
  const size_t first = static_cast<size_t>(block_x()) * a.width;
  RowPrologue<kNormThreads>({}, a.width, true).apply(a.in + first, shared_memory<NormPartials>(), a.out, first);
}

struct QuantizeRowsKernel {
  static constexpr std::string_view kName = QuantizeRows::kName;
  static constexpr std::string_view kServes = "widths that are multiples of 4";

  static bool accepts(const QuantizeRows& op, const Site& site) { return width_of(site, op.in) % 4 == 0; }

  static void launch(const QuantizeRows& op, const GpuCall& call) {
    call.stream->launch(quantize_rows, {{call.rows}, kNormThreads, sizeof(NormPartials)},
                        {call.address<float>(op.in), width_of(call, op.in), destination(call, op.out)});
  }
};

struct LayerArguments {
  const float* in;
  const float* weight;
  const float* bias;
  float epsilon;
  int width;
  Destination out;
};

KERNEL(kNormThreads) layer_norm(LayerArguments a) {
  await_inputs();
  const size_t first = static_cast<size_t>(block_x()) * a.width;
  const auto load = [&](int i) { return a.in[first + i]; };
  const auto mean_of = [&](auto term) {
    float total = 0;
    for_each_loaded<kNormThreads, 8>(a.width, load, [&](int, float x) { total += term(x); });
    return shared_memory<NormReducer>().reduce(total, Sum()) / static_cast<float>(a.width);
  };
  const float mean = mean_of([](float x) { return x; });
  const float scale = 1 / sqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + a.epsilon);
  for_each_loaded<kNormThreads, 8>(
      a.width, [&](int i) { return (load(i) - mean) * scale * a.weight[i] + a.bias[i]; },
      [&](int i, float y) { a.out.store(first + i, y); });
}

struct LayerNormKernel {
  static constexpr std::string_view kName = LayerNorm::kName;

  static void launch(const LayerNorm& op, const GpuCall& call) {
    call.stream->launch(layer_norm, {{call.rows}, kNormThreads, sizeof(NormReducer)},
                        {call.address<float>(op.in), call.vector(op.weight), call.vector(op.bias), op.epsilon,
                         width_of(call, op.in), destination(call, op.out)});
  }
};

}  // namespace

std::vector<Port> norm_ports() {
  return {gpu_port<FusedAddRmsNorm, FusedAddRmsNormKernel>(), gpu_port<RmsNorm, RmsNormKernel>(),
          gpu_port<QuantizeRows, QuantizeRowsKernel>(), gpu_port<LayerNorm, LayerNormKernel>(),
          gpu_port<GroupNorm, GroupNormKernel>()};
}

}  // namespace lanefold::gpu
