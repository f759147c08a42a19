// Ops with one thread for each output number.

#include "backends/gpu/kernels/common.h"

namespace lanefold::gpu {
namespace {

constexpr int kMapThreads = 256;

template <class Function>
struct MapArguments {
  Function function;  // of (row, column)
  int width;
  Destination out;
};

template <class Function>
KERNEL(kMapThreads) map(MapArguments<Function> a) {
  await_inputs();
  const int column = block_y() * kMapThreads + thread_index();
  if (column < a.width) a.out.store(static_cast<size_t>(block_x()) * a.width + column, a.function(block_x(), column));
}

struct SelectRowsFunction {
  Input in;
  const Output* outputs;

  SelectRowsFunction(const SelectRows& op, const Call& call) : in(input(call, op.in)), outputs(call.batch.outputs) {}
  DEVICE float operator()(int row, int column) const { return in(outputs[row].row, column); }
};

struct SliceFunction {
  Input in;
  int first;

  SliceFunction(const Slice& op, const Call& call) : in(input(call, op.in)), first(op.first) {}
  DEVICE float operator()(int row, int column) const { return in(row, first + column); }
};

struct AddFunction {
  Input in;
  Input other;

  AddFunction(const Add& op, const Call& call) : in(input(call, op.in)), other(input(call, op.other)) {}
  DEVICE float operator()(int row, int column) const { return in(row, column) + other(row, column); }
};

struct ScaleFunction {
  Input in;
  Input addend;
  const float* factor;

  ScaleFunction(const Scale& op, const Call& call)
      : in(input(call, op.in)), addend(input(call, op.addend)), factor(call.vector(op.factor)) {}
  DEVICE float operator()(int row, int column) const {
    return fmaf(in(row, column), *factor, addend.data != nullptr ? addend(row, column) : 0);
  }
};

struct CombineFunction {
  Input in;
  Input shares;
  Input residual;

  CombineFunction(const CombineExperts& op, const Call& call)
      : in(input(call, op.in)), shares(input(call, op.shares)), residual(input(call, op.residual)) {}
  DEVICE float operator()(int row, int column) const {
    const int width = in.width / shares.width;
    float sum = 0;
    UNROLL_BY(4)
    for (int i = 0; i < shares.width; ++i) sum = fmaf(shares(row, i), in(row, i * width + column), sum);
    return sum + (residual.data != nullptr ? residual(row, column) : 0);
  }
};

struct ActivateFunction {
  Input in;
  Input up;
  Activation activation;

  ActivateFunction(const Activate& op, const Call& call)
      : in(input(call, op.in)), up(input(call, op.up)), activation(op.activation) {}
  DEVICE float operator()(int row, int column) const {
    return apply(activation, in(row, column)) * (up.data != nullptr ? up(row, column) : 1);
  }
};

struct SoftCapFunction {
  Input in;
  float cap;

  SoftCapFunction(const SoftCap& op, const Call& call) : in(input(call, op.in)), cap(op.cap) {}
  DEVICE float operator()(int row, int column) const { return cap * tanhf(in(row, column) / cap); }
};

template <class OpType, class Function>
struct MapKernel {
  static constexpr std::string_view kName = OpType::kName;

  static void launch(const OpType& op, const GpuCall& call) {
    const int width = width_of(call, op.out);
    call.stream->launch(map<Function>, {{call.rows, divide_up(width, kMapThreads)}, kMapThreads},
                        {Function(op, call), width, destination(call, op.out)});
  }
};

template <class OpType, class Function>
Port map_port() {
  return gpu_port<OpType, MapKernel<OpType, Function>>();
}

}  // namespace

std::vector<Port> elementwise_ports() {
  return {map_port<SelectRows, SelectRowsFunction>(),
          map_port<Slice, SliceFunction>(),
          map_port<Add, AddFunction>(),
          map_port<Activate, ActivateFunction>(),
          map_port<SoftCap, SoftCapFunction>(),
          map_port<Scale, ScaleFunction>(),
          map_port<CombineExperts, CombineFunction>()};
}

}  // namespace lanefold::gpu
