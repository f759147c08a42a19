// The scans of Mamba-2 and the delta net, for one token or thousands.
//
// A group of 32 lanes keeps the states of four channels of one head in registers, 128 elements of each, and walks along
// one sequence. It takes eight tokens a turn, which makes 32 outputs: each lane prepares the inputs of one of them, and
// finishes it once the lanes' partial sums are added up. A state lies as [channel][element].

#include "backends/gpu/kernels/common.h"

namespace lanefold::gpu {
namespace {

constexpr int kScanGroups = 4;
constexpr int kScanThreads = kScanGroups * kGroupLanes;
constexpr int kGroupChannels = 4;
constexpr int kTurnTokens = kGroupLanes / kGroupChannels;
constexpr int kLaneElements = 4;
constexpr int kHeldElements = kLaneElements * kGroupLanes;

using Elements = float[kLaneElements];
using TurnSums = float[kGroupLanes];  // [token][channel]

DEVICE int group_lane() { return thread_index() % kGroupLanes; }

/// Lane i gets the sum over the lanes of sums[i]. Every one of them has the tree of across_lanes(), so an output's bits
/// do not depend on its place in a turn.
template <int kHalf = kGroupLanes / 2>
DEVICE float add_and_deal(TurnSums& sums) {
  const bool upper = (group_lane() & kHalf) != 0;
  UNROLL
  for (int i = 0; i < kHalf; ++i) {
    const float low = sums[i];  // clang would choose between two addresses, and so keep the array in memory
    const float high = sums[i + kHalf];
    sums[i] = (upper ? high : low) + exchange(upper ? low : high, kHalf);
  }
  if constexpr (kHalf > 1) return add_and_deal<kHalf / 2>(sums);
  return sums[0];
}

/// What each lane tells the others about its token and channel, in shared memory.
struct alignas(16) Notices {
  float pushes[kGroupLanes];
  float kept[kGroupLanes];
  float strengths[kGroupLanes];

  DEVICE static const Notices& post(float push, float kept, float strength = 0) {
    Notices& own = (&shared_memory<Notices>())[thread_index() / kGroupLanes];
    sync_wave();
    own.pushes[group_lane()] = push;
    own.kept[group_lane()] = kept;
    own.strengths[group_lane()] = strength;
    sync_wave();
    return own;
  }
};

struct WalkArguments {
  BatchView batch;
  Input in;
  Input steps;
  const float* step_bias;
  const float* rates;
  float least_step;
  float most_step;
  SlotStates states;
  int head_size;
  int state_size;
  int width;
  float* out;
};

/// A group's channels, its sequence and its part of the state.
class Walk {
 public:
  DEVICE explicit Walk(const WalkArguments& a)
      : rows(a.batch.sequences[block_y()]),
        head(block_z()),
        a_(a),
        first_channel_((block_x() * kScanGroups + thread_index() / kGroupLanes) * kGroupChannels),
        bias_(a.step_bias[head]),
        rate_(a.rates[head]) {}

  /// This lane's channel in the head, and row in the turn from token `first`. Those past the end repeat the last.
  DEVICE int channel() const { return std::min(first_channel_ + group_lane() % kGroupChannels, a_.head_size - 1); }
  DEVICE int row(int first) const {
    return rows.first + std::min(first + group_lane() / kGroupChannels, rows.count - 1);
  }
  DEVICE bool has_output(int first) const {
    return first_channel_ + group_lane() % kGroupChannels < a_.head_size &&
           first + group_lane() / kGroupChannels < rows.count;
  }
  DEVICE float& out(int first) const {
    return a_.out[static_cast<size_t>(row(first)) * a_.width + head * a_.head_size + channel()];
  }

  DEVICE float raw_step(int first) const { return a_.steps(row(first), head); }
  DEVICE float step(float raw) const {
    const float x = raw + bias_;
    return fminf(fmaxf(fmaxf(x, 0) + log1pf(fast_exp(-fabsf(x))), a_.least_step), a_.most_step);
  }
  DEVICE float kept(float step) const { return fast_exp(rate_ * step); }

  /// The state's elements from `first_element`. Only earlier steps write it, so this may precede await_inputs().
  DEVICE void load_state(int first_element) {
    elements_left_ = a_.state_size - first_element - group_lane();
    const Row first_row = a_.batch.rows[rows.first];
    stored_ = a_.states.of(first_row) + static_cast<size_t>(head * a_.head_size + first_channel_) * a_.state_size +
              first_element + group_lane();
    for_each_element(
        [&](float& element, float& stored, bool present) { element = present && first_row.position > 0 ? stored : 0; });
  }
  DEVICE void store_state() {
    for_each_element([&](float& element, float& stored, bool present) {
      if (present) stored = element;
    });
  }

  /// This lane's elements of a vector that starts at `column`, for each token of a turn.
  DEVICE void load_vectors(int first, int column, Elements (&vectors)[kTurnTokens]) const {
    const float* next = &a_.in(rows.first + first, column + group_lane());
    const auto load = [&](bool all) INLINED {
      UNROLL
      for (int t = 0; t < kTurnTokens; ++t, next += a_.in.width) {
        UNROLL
        for (int j = 0; j < kLaneElements; ++j) {
          vectors[t][j] =
              all || (first + t < rows.count && j * kGroupLanes < elements_left_) ? next[j * kGroupLanes] : 0;
        }
      }
    };
    first + kTurnTokens <= rows.count&& a_.state_size % kHeldElements == 0 ? load(true) : load(false);
  }

  RowRange rows;
  int head;
  Elements state[kGroupChannels];

 private:
  template <class Visit>
  DEVICE void for_each_element(Visit visit) {
    UNROLL
    for (int c = 0; c < kGroupChannels; ++c) {
      UNROLL
      for (int j = 0; j < kLaneElements; ++j) {
        visit(state[c][j], stored_[c * a_.state_size + j * kGroupLanes],
              first_channel_ + c < a_.head_size && j * kGroupLanes < elements_left_);
      }
    }
  }

  const WalkArguments& a_;
  int first_channel_;
  float bias_;
  float rate_;
  int elements_left_ = 0;
  float* stored_ = nullptr;
};

DEVICE float partial_dot(const Elements& a, const Elements& b) {
  float sum = a[0] * b[0];
  UNROLL
  for (int j = 1; j < kLaneElements; ++j) sum = fmaf(a[j], b[j], sum);
  return sum;
}

DEVICE void decay_and_add(Elements& state, float kept, float push, const Elements& direction) {
  UNROLL
  for (int j = 0; j < kLaneElements; ++j) state[j] = fmaf(state[j], kept, push * direction[j]);
}

struct SsmArguments {
  WalkArguments walk;
  SsmScan op;
  const float* skips;
  Input gate;
};

/// A longer state takes several walks, whose outputs add up in `out`.
KERNEL(kScanThreads) ssm_update(SsmArguments a) {
  Walk walk(a.walk);
  if (walk.rows.count == 0) return await_inputs();
  const int column = walk.head * a.op.head_size + walk.channel();
  const float skip = a.skips[walk.head];
  for (int element = 0; element < a.op.state_size; element += kHeldElements) {
    walk.load_state(element);
    if (element == 0) await_inputs();
    const bool gates = a.gate.data != nullptr && element + kHeldElements >= a.op.state_size;
    // No other group reads these, so they would come late if they were not asked for a turn ahead.
    struct OwnInputs {
      float x;
      float gate;
      float raw_step;
    };
    const auto load = [&](int first) {
      return OwnInputs{a.walk.in(walk.row(first), column), gates ? a.gate(walk.row(first), column) : 0,
                       walk.raw_step(first)};
    };
    OwnInputs next = load(0);
    for (int first = 0; first < walk.rows.count; first += kTurnTokens) {
      const auto [x, gate, raw_step] = next;
      Elements b[kTurnTokens];
      Elements c[kTurnTokens];
      walk.load_vectors(first, a.op.b_column(walk.head) + element, b);
      walk.load_vectors(first, a.op.c_column(walk.head) + element, c);
      if (first + kTurnTokens < walk.rows.count) next = load(first + kTurnTokens);
      const float step = walk.step(raw_step);
      const Notices& notices = Notices::post(step * x, walk.kept(step));

      TurnSums sums = {};
      UNROLL
      for (int t = 0; t < kTurnTokens; ++t) {
        if (first + t >= walk.rows.count) break;
        const Quad pushes = load_quad(notices.pushes + t * kGroupChannels);
        const float kept = notices.kept[t * kGroupChannels];
        UNROLL
        for (int i = 0; i < kGroupChannels; ++i) {
          decay_and_add(walk.state[i], kept, pushes.at[i], b[t]);
          sums[t * kGroupChannels + i] = partial_dot(walk.state[i], c[t]);
        }
      }
      const float sum = add_and_deal(sums);
      if (!walk.has_output(first)) continue;
      const float y = sum + (element == 0 ? skip * x : walk.out(first));
      walk.out(first) = gates ? apply(Activation::silu, gate) * y : y;
    }
    walk.store_state();
  }
}

struct DeltaArguments {
  WalkArguments walk;
  GatedDeltaRule op;
  Input strengths;
};

DEVICE void scale_to_length(Elements& vector, float length) {
  const float scale = length * fast_reciprocal_root(across_lanes(partial_dot(vector, vector), Sum()) + kDeltaEpsilon);
  UNROLL
  for (float& element : vector) element *= scale;
}

KERNEL(kScanThreads) gated_delta_rule(DeltaArguments a) {
  Walk walk(a.walk);
  if (walk.rows.count == 0) return await_inputs();
  const float query_length = fast_reciprocal_root(static_cast<float>(a.op.key_size));
  walk.load_state(0);
  await_inputs();
  for (int first = 0; first < walk.rows.count; first += kTurnTokens) {
    Elements queries[kTurnTokens];
    Elements keys[kTurnTokens];
    walk.load_vectors(first, a.op.query_column(walk.head), queries);
    walk.load_vectors(first, a.op.key_column(walk.head), keys);
    const Notices& notices = Notices::post(a.walk.in(walk.row(first), a.op.value_column(walk.head) + walk.channel()),
                                           walk.kept(walk.step(walk.raw_step(first))),
                                           apply(Activation::sigmoid, a.strengths(walk.row(first), walk.head)));

    TurnSums sums = {};
    UNROLL
    for (int t = 0; t < kTurnTokens; ++t) {
      if (first + t >= walk.rows.count) break;
      scale_to_length(queries[t], query_length);
      scale_to_length(keys[t], 1);
      const Quad values = load_quad(notices.pushes + t * kGroupChannels);
      const float kept = notices.kept[t * kGroupChannels];
      const float strength = notices.strengths[t * kGroupChannels];
      UNROLL
      for (int i = 0; i < kGroupChannels; ++i) {
        const float recalled = across_lanes(partial_dot(walk.state[i], keys[t]), Sum());
        decay_and_add(walk.state[i], kept, strength * fmaf(-kept, recalled, values.at[i]), keys[t]);
        sums[t * kGroupChannels + i] = partial_dot(walk.state[i], queries[t]);
      }
    }
    const float sum = add_and_deal(sums);
    if (walk.has_output(first)) walk.out(first) = sum;
  }
  walk.store_state();
}

WalkArguments walk_of(const Call& call, const auto& op, int head_size, int state_size) {
  const Decay& decay = op.decay;
  return {call.batch,
          input(call, op.in),
          input(call, decay.steps),
          call.vector(decay.bias),
          call.vector(decay.rates),
          decay.least_step,
          decay.most_step,
          call.state(op.state),
          head_size,
          state_size,
          op.width(),
          call.address<float>(op.out)};
}

LaunchShape walk_shape(const GpuCall& call, int heads, int head_size) {
  return {{divide_up(head_size, kScanGroups * kGroupChannels), call.sequences(), heads},
          kScanThreads,
          kScanGroups * sizeof(Notices)};
}

struct SsmKernel {
  static constexpr std::string_view kName = SsmUpdate::kName;

  static void launch(const SsmUpdate& op, const GpuCall& call) {
    const SsmScan& scan = op.scan;
    call.stream->launch(
        ssm_update, walk_shape(call, scan.heads, scan.head_size),
        {walk_of(call, scan, scan.head_size, scan.state_size), scan, call.vector(scan.skips), input(call, op.gate)});
  }
};

struct SsmScanKernel {
  static constexpr std::string_view kName = SsmScan::kName;

  static void launch(const SsmScan& op, const GpuCall& call) { SsmKernel::launch({op}, call); }
};

struct DeltaKernel {
  static constexpr std::string_view kName = GatedDeltaRule::kName;
  static constexpr std::string_view kServes = "keys of up to 128 numbers";

  static bool accepts(const GatedDeltaRule& op, const Site& /*site*/) { return op.key_size <= kHeldElements; }

  static void launch(const GatedDeltaRule& op, const GpuCall& call) {
    call.stream->launch(gated_delta_rule, walk_shape(call, op.value_heads, op.value_size),
                        {walk_of(call, op, op.value_size, op.key_size), op, input(call, op.strengths)});
  }
};

}  // namespace

std::vector<Port> scan_ports() {
  return {gpu_port<SsmUpdate, SsmKernel>(), gpu_port<SsmScan, SsmScanKernel>(),
          gpu_port<GatedDeltaRule, DeltaKernel>()};
}

}  // namespace lanefold::gpu
