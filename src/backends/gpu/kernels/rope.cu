// Rotation and the filling of the cache. A group of 32 lanes takes one head of one row.

#include "backends/gpu/kernels/norm_row.h"
#include "backends/gpu/kernels/paged_cache.h"

namespace lanefold::gpu {
namespace {

constexpr int kBlockHeads = 4;
constexpr int kRopeThreads = kBlockHeads * kGroupLanes;

DEVICE int head_index() { return block_y() * kBlockHeads + thread_index() / kGroupLanes; }
LaunchShape one_group_a_head(int rows, int heads) { return {{rows, divide_up(heads, kBlockHeads)}, kRopeThreads}; }

struct RopeArguments {
  const float* frequencies;
  int pairs;  // that are turned
  bool paired;
  float scale;
};

RopeArguments arguments_of(const Call& call, const Rope& rope) {
  return {call.vector(rope.frequencies), given(rope.frequencies) ? (*call.program)[rope.frequencies].rows() : 0,
          rope.paired, rope.scale};
}

/// A lane's pairs of one head. The numbers that are not turned are paired with their neighbours.
template <int kLongestHead>
class HeadPairs {
  static constexpr int kLanePairs = kLongestHead / 2 / kGroupLanes;

 public:
  /// Reads only weights, so the sines can be ready before the inputs are.
  DEVICE HeadPairs(int head_size, const RopeArguments& rope, int position) : head_size_(head_size) {
    UNROLL
    for (int j = 0; j < kLanePairs; ++j) {
      Pair& pair = pairs_[j];
      const int index = j * kGroupLanes + thread_index() % kGroupLanes;
      const bool split = index < rope.pairs && !rope.paired;
      pair.first = split ? index : 2 * index;
      pair.second = split ? index + rope.pairs : 2 * index + 1;
      if (index < rope.pairs) {
        sincosf(static_cast<float>(position) * rope.frequencies[index], &pair.sine, &pair.cosine);
        pair.sine *= rope.scale;
        pair.cosine *= rope.scale;
      }
    }
  }

  DEVICE void load(const float* head) {
    for_each([&](Pair& pair) {
      pair.x = head[pair.first];
      pair.y = head[pair.second];
    });
  }

  /// It too may precede await_inputs().
  DEVICE void load_norm(const NormArguments& norm) {
    for_each([&](Pair& pair) {
      pair.x_weight = norm.weight[pair.first];
      pair.y_weight = norm.weight[pair.second];
    });
  }

  DEVICE void apply_norm(const NormArguments& norm) {
    float squares = 0;
    for_each([&](const Pair& pair) { squares += pair.x * pair.x + pair.y * pair.y; });
    const float scale = 1 / sqrtf(across_lanes(squares, Sum()) / static_cast<float>(head_size_) + norm.epsilon);
    for_each([&](Pair& pair) {
      pair.x *= scale * (pair.x_weight + norm.offset);
      pair.y *= scale * (pair.y_weight + norm.offset);
    });
  }

  DEVICE void store_turned(const Destination& out, size_t first) {
    for_each([&](const Pair& pair) {
      out.store(first + pair.first, pair.x * pair.cosine - pair.y * pair.sine);
      out.store(first + pair.second, pair.y * pair.cosine + pair.x * pair.sine);
    });
  }

 private:
  struct Pair {
    int first = 0;
    int second = 0;
    float sine = 0;
    float cosine = 1;
    float x = 0;
    float y = 0;
    float x_weight = 0;
    float y_weight = 0;
  };

  template <class Visit>
  DEVICE void for_each(Visit visit) {
    UNROLL
    for (Pair& pair : pairs_) {
      if (pair.second < head_size_) visit(pair);
    }
  }

  int head_size_;
  Pair pairs_[kLanePairs];
};

struct FusedArguments {
  const Row* rows;
  const float* qkv;
  int query_heads;
  NormArguments query_norm;
  NormArguments key_norm;
  NormArguments value_norm;
  RopeArguments rope;
  PagedCache cache;
  Destination queries;
};

template <int kLongestHead>
KERNEL(kRopeThreads) rope_qk_append(FusedArguments a) {
  const Row row = a.rows[block_x()].in(a.cache.windowed);
  const int size = a.cache.head_size;
  const int heads = a.query_heads + 2 * a.cache.heads;
  const int head = head_index();
  const bool is_query = head < a.query_heads;
  const bool is_value = head >= a.query_heads + a.cache.heads;
  HeadPairs<kLongestHead> pairs(size, is_value ? RopeArguments{} : a.rope, row.position);
  const NormArguments norm = is_query ? a.query_norm : is_value ? a.value_norm : a.key_norm;
  if (norm.weight != nullptr) pairs.load_norm(norm);
  await_inputs();
  if (head >= heads) return;

  pairs.load(a.qkv + (static_cast<size_t>(block_x()) * heads + head) * size);
  if (norm.weight != nullptr) pairs.apply_norm(norm);
  if (is_query) {
    pairs.store_turned(a.queries, (static_cast<size_t>(block_x()) * a.query_heads + head) * size);
  } else if (row.slot >= 0) {
    const int kv_head = head - a.query_heads - (is_value ? a.cache.heads : 0);
    pairs.store_turned(
        {a.cache.at(is_value ? PagedCache::values : PagedCache::keys, kv_head, row.slot), a.queries.type}, 0);
  }
}

struct FusedKernel {
  static constexpr std::string_view kName = FusedRopeQkAppend::kName;
  static constexpr std::string_view kServes = kServedHeads;

  static bool accepts(const FusedRopeQkAppend& op, const Site& site) {
    return serves_head_size(site, (*site.program)[op.cache].head_size);
  }

  static void launch(const FusedRopeQkAppend& op, const GpuCall& call) {
    const PagedCache cache = paged_cache(call, op.cache);
    call.stream->launch(
        cache.head_size > kUsualHeadSize ? rope_qk_append<kMaxHeadSize> : rope_qk_append<kUsualHeadSize>,
        one_group_a_head(call.rows, op.query_heads + 2 * cache.heads),
        {call.batch.rows, call.address<float>(op.qkv), op.query_heads, gpu::arguments_of(call, op.query_norm),
         gpu::arguments_of(call, op.key_norm), gpu::arguments_of(call, op.value_norm), arguments_of(call, op.rope),
         cache, destination(call, op.out)});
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
  HeadPairs<kMaxHeadSize> pairs(a.head_size, a.rope, a.rows[block_x()].position);
  await_inputs();
  if (head_index() >= a.heads) return;
  const size_t first = (static_cast<size_t>(block_x()) * a.heads + head_index()) * a.head_size;
  pairs.load(a.in + first);
  pairs.store_turned(a.out, first);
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

struct AppendArguments {
  const Row* rows;
  const float* keys;
  const float* values;
  PagedCache cache;
  DType type;
};

KERNEL(kRopeThreads) kv_append(AppendArguments a) {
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
