// Choosing experts, with a block for each row. An expert's place is the count of those that beat it.

#include "backends/gpu/kernels/route.h"

#include "ops/sample_math.h"

namespace lanefold::gpu {
namespace {

constexpr int kRouteThreads = 512;
constexpr int kCounters = 4;  // neighbouring lanes that share the counting for one expert

struct RouteArguments {
  Route op;
  int experts;
  const float* logits;
  const float* choice_bias;
  const float* expert_scales;
  int* choices;
  float* shares;
  bool passes_on;
};

/// One row's arrays, in shared memory.
struct Ballot {
  uint32_t* merits;  // as ordered bits
  uint32_t* group_merits;
  int* chosen;
  float* chosen_logits;

  static size_t bytes(const Route& op, int experts) { return sizeof(int) * (experts + op.groups + 2 * op.chosen); }
  DEVICE explicit Ballot(const RouteArguments& a)
      : merits(&shared_memory<uint32_t>()),
        group_merits(merits + a.experts),
        chosen(reinterpret_cast<int*>(group_merits + a.op.groups)),
        chosen_logits(reinterpret_cast<float*>(chosen + a.op.chosen)) {}
};

DEVICE int place_among(const uint32_t* merits, int count, int index, int first = 0, int step = 1) {
  const uint32_t own = merits[index];
  int place = 0;
  UNROLL_BY(8)
  for (int other = first; other < count; other += step) {
    place += (uint64_t{merits[other]} + (other < index ? 1 : 0)) > own ? 1 : 0;
  }
  return place;
}

DEVICE void drop_worst_groups(const RouteArguments& a, const Ballot& ballot) {
  const int size = a.experts / a.op.groups;
  for (int group = thread_index(); group < a.op.groups; group += kRouteThreads) {
    uint32_t best = 0;
    uint32_t second = 0;
    for (int i = 0; i < size; ++i) {
      const uint32_t merit = ballot.merits[group * size + i];
      second = std::max(second, std::min(best, merit));
      best = std::max(best, merit);
    }
    ballot.group_merits[group] = ordered_bits(from_ordered_bits(best) + from_ordered_bits(second));
  }
  sync_block();
  for (int expert = thread_index(); expert < a.experts; expert += kRouteThreads) {
    if (place_among(ballot.group_merits, a.op.groups, expert / size) >= a.op.kept_groups) ballot.merits[expert] = 0;
  }
  sync_block();
}

KERNEL(kRouteThreads) route(RouteArguments a) {
  const Ballot ballot(a);
  const float* logits = a.logits + static_cast<size_t>(block_x()) * a.experts;
  const bool softmax = a.op.scores == RouterScores::softmax;
  a.passes_on ? await_inputs_and_pass_on() : await_inputs();
  for (int expert = thread_index(); expert < a.experts; expert += kRouteThreads) {
    const float bias = a.choice_bias != nullptr ? a.choice_bias[expert] : 0;
    ballot.merits[expert] = ordered_bits(softmax ? logits[expert] : apply(Activation::sigmoid, logits[expert]) + bias);
  }
  sync_block();
  if (a.op.groups > 1) drop_worst_groups(a, ballot);
  for (int first = 0; first < a.experts; first += kRouteThreads / kCounters) {
    const int expert = first + thread_index() / kCounters;
    const int counter = thread_index() % kCounters;
    const int counted = std::min(expert, a.experts - 1);  // every lane takes part in the sum
    const float logit = logits[counted];
    const int place =
        across_lanes<kCounters>(place_among(ballot.merits, a.experts, counted, counter, kCounters), Sum());
    if (place < a.op.chosen && counter == 0 && expert == counted) {
      ballot.chosen[place] = expert;
      ballot.chosen_logits[place] = logit;
    }
  }
  sync_block();
  if (thread_index() >= kGroupLanes) return;

  const auto score = [&](float logit) {
    return softmax ? fast_exp(logit - ballot.chosen_logits[0]) : apply(Activation::sigmoid, logit);
  };
  const float* terms = a.op.renormalize ? ballot.chosen_logits : logits;
  float total = 0;
  for (int i = thread_index(); i < (a.op.renormalize ? a.op.chosen : a.experts); i += kGroupLanes) {
    total += score(terms[i]);
  }
  total = across_lanes(total, Sum()) + kLeastScoreSum;
  if (!softmax && !a.op.renormalize) total = 1;
  for (int place = thread_index(); place < a.op.chosen; place += kGroupLanes) {
    const int expert = a.choices[block_x() * a.op.chosen + place] = ballot.chosen[place];
    const float own_scale = a.expert_scales != nullptr ? a.expert_scales[expert] : 1;
    a.shares[block_x() * a.op.chosen + place] = score(ballot.chosen_logits[place]) / total * a.op.scale * own_scale;
  }
}

struct RouteKernel {
  static constexpr std::string_view kName = Route::kName;

  static void launch(const Route& op, const GpuCall& call) {
    const int experts = width_of(call, op.logits);
    call.stream->launch(
        route, {{call.rows}, kRouteThreads, Ballot::bytes(op, experts)},
        {op, experts, call.address<float>(op.logits), call.vector(op.choice_bias), call.vector(op.expert_scales),
         call.address<int>(op.choices), call.address<float>(op.shares), !follows_passing_linear(call)});
  }
};

}  // namespace

std::vector<Port> route_ports() { return {gpu_port<Route, RouteKernel>()}; }

}  // namespace lanefold::gpu
