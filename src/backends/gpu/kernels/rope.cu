// Rotation and the filling of the cache. A group of 32 lanes takes heads of one row.

#include "backends/gpu/kernels/fresh_heads.h"

namespace lanefold::gpu {
namespace {

constexpr int kBlockHeads = 4;
constexpr int kRopeThreads = kBlockHeads * kGroupLanes;

DEVICE int head_index() { return block_y() * kBlockHeads + thread_index() / kGroupLanes; }
LaunchShape one_group_a_head(int rows, int heads) { return {{rows, divide_up(heads, kBlockHeads)}, kRopeThreads}; }

struct FusedArguments {
  const Row* rows;
  AppendArguments append;
  PagedCache cache;
  DType type;
};

template <int kLongestHead, int kHeads>
KERNEL(kRopeThreads) rope_qk_append(FusedArguments a) {
  using Heads = FreshHeads<kLongestHead, kHeads>;
  const Heads heads(a.append, a.cache, block_x(), a.rows[block_x()].in(a.cache.windowed), [&](int i) {
    const int head = head_index() * kHeads + i;
    return head < a.append.query_heads + 2 * a.cache.heads ? head : int{Heads::kNoHead};
  });
  await_inputs();
  heads.deliver(a.type, [](int, int, uint16_t) {});
}

struct FusedKernel {
  static constexpr std::string_view kName = FusedRopeQkAppend::kName;
  static constexpr std::string_view kServes = kServedHeads;

  static bool accepts(const FusedRopeQkAppend& op, const Site& site) {
    return serves_head_size(site, (*site.program)[op.cache].head_size);
  }

  static void launch(const FusedRopeQkAppend& op, const GpuCall& call) {
    const int size = (*call.program)[op.cache].head_size;
    if (size > kUsualHeadSize) return launch_as<kMaxHeadSize, 1>(op, call);
    // A prompt has blocks enough to work out the sines once for several heads.
    if (size <= 128 && call.rows > kGraphRows) return launch_as<128, 4>(op, call);
    launch_as<kUsualHeadSize, 1>(op, call);
  }

  template <int kLongestHead, int kHeads>
  static void launch_as(const FusedRopeQkAppend& op, const GpuCall& call) {
    const PagedCache cache = paged_cache(call, op.cache);
    call.stream->launch(rope_qk_append<kLongestHead, kHeads>,
                        one_group_a_head(call.rows, divide_up(op.query_heads + 2 * cache.heads, kHeads)),
                        {call.batch.rows, arguments_of(call, op), cache, call.program->operand_type()});
  }
};

struct RotateArguments {
  const Row* rows;
  const float* in;
  int heads;
  int head_size;
  RopeArguments rope;
  Destination out;
};

KERNEL(kRopeThreads) rotate(RotateArguments a) {
  const HeadPairs<kMaxHeadSize> pairs(a.head_size, a.rope, a.rows[block_x()].position);
  await_inputs();
  if (head_index() >= a.heads) return;
  const size_t first = (static_cast<size_t>(block_x()) * a.heads + head_index()) * a.head_size;
  pairs.store(pairs.load(a.in + first), true, [&](int j, float number) {
    if (pairs.column(j) < a.head_size) a.out.store(first + pairs.column(j), number);
  });
}

struct RotateKernel {
  static constexpr std::string_view kName = Rotate::kName;
  static constexpr std::string_view kServes = kServedHeads;

  static bool accepts(const Rotate& op, const Site& site) { return serves_head_size(site, op.head_size); }

  static void launch(const Rotate& op, const GpuCall& call) {
    const int heads = width_of(call, op.in) / op.head_size;
    call.stream->launch(rotate, one_group_a_head(call.rows, heads),
                        {call.batch.rows, call.address<float>(op.in), heads, op.head_size, arguments_of(call, op.rope),
                         destination(call, op.out)});
  }
};

struct KvArguments {
  const Row* rows;
  const float* keys;
  const float* values;
  PagedCache cache;
  DType type;
};

KERNEL(kRopeThreads) kv_append(KvArguments a) {
  await_inputs();
  const int slot = a.rows[block_x()].in(a.cache.windowed).slot;
  const int head = head_index();
  if (head >= a.cache.heads || slot < 0) return;
  const size_t first = (static_cast<size_t>(block_x()) * a.cache.heads + head) * a.cache.head_size;
  for (int i = thread_index() % kGroupLanes; i < a.cache.head_size; i += kGroupLanes) {
    Destination{a.cache.at(PagedCache::keys, head, slot), a.type}.store(i, a.keys[first + i]);
    Destination{a.cache.at(PagedCache::values, head, slot), a.type}.store(i, a.values[first + i]);
  }
}

struct AppendKernel {
  static constexpr std::string_view kName = KvAppend::kName;

  static void launch(const KvAppend& op, const GpuCall& call) {
    const PagedCache cache = paged_cache(call, op.cache);
    call.stream->launch(kv_append, one_group_a_head(call.rows, cache.heads),
                        {call.batch.rows, call.address<float>(op.keys), call.address<float>(op.values), cache,
                         call.program->operand_type()});
  }
};

}  // namespace

std::vector<Port> rope_ports() {
  return {gpu_port<FusedRopeQkAppend, FusedKernel>(), gpu_port<Rotate, RotateKernel>(),
          gpu_port<KvAppend, AppendKernel>()};
}

}  // namespace lanefold::gpu
