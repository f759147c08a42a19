// The attention of a prompt on Hopper. It is the portable kernel, but that a block's four waves make each product
// together, and so read a pane once between them.

#include "backends/gpu/hopper/instructions.h"
#include "backends/gpu/hopper/ports.h"
#include "backends/gpu/kernels/attend_whole.h"

namespace lanefold::gpu {
namespace {

using namespace attention;

/// Stands for WaveMultiplier where each wave is a team.
struct BlockMultiplier {
  static constexpr bool kRunsApart = true;

  DEVICE static void publish_copies() { publish_writes(); }

  template <DType kType, class Queries>
  DEVICE static void score(Sums (&scores)[kSpanTiles], const Queries& queries, int first_query, const Pane& keys,
                           int /*first_key*/) {
    Left lefts[kPaneColumns / 16];
    UNROLL
    for (int k = 0; k < kPaneColumns / 16; ++k) lefts[k] = load_left(queries, first_query, k * 16);
    begin_products(scores);
    UNROLL
    for (int k = 0; k < kPaneColumns / 16; ++k)
      start_multiply_add<kType>(scores, lefts[k], describe_tile(keys.at(0, k * 16)));
    commit_products();
  }

  template <DType kType>
  DEVICE static void weigh(Sums (&state)[kPaneColumns / 16], const Left (&weights)[kSpanTiles], const Pane& values,
                           int /*first_column*/) {
    begin_products(state);
    UNROLL
    for (int t = 0; t < kSpanTiles; ++t)
      start_multiply_add<kType, true>(state, weights[t], describe_tile(values.at(t * 16, 0)));
    commit_products();
  }

  template <int kTiles>
  DEVICE static void await(Sums (&sums)[kTiles]) {
    await_products(sums);
  }
};

template <DType kType, int kPanes>
KERNEL(kThreads) attend_prefill_hopper(WholeArguments whole) {
  attend_whole<kType, kPanes, 1, BlockMultiplier>(whole);
}

struct HopperKernel {
  static constexpr std::string_view kName = "paged_attention_hopper";
  static constexpr std::string_view kServes = "sm_90a: over 64 rows, with heads of up to 128 numbers in multiples of 8";

  static bool accepts(const PagedAttention& op, const Site& site) {
    const int size = (*site.program)[op.scoring.cache].head_size;
    return site.device->runs_sm_90a && site.bucket.rows > kGraphRows && size <= 2 * kPaneColumns &&
           serves_head_size(site, size);
  }

  static void launch(const PagedAttention& op, const GpuCall& call) {
    const WholeArguments whole = arguments_of(call, op);
    whole.scoring.cache.head_size <= kPaneColumns ? launch_with<1>(whole, call) : launch_with<2>(whole, call);
  }

  template <int kPanes>
  static void launch_with(const WholeArguments& whole, const GpuCall& call) {
    call.stream->launch(
        is_bf16(call) ? attend_prefill_hopper<DType::bf16, kPanes> : attend_prefill_hopper<DType::f16, kPanes>,
        {whole_grid(call, whole.scoring, false), kThreads, sizeof(typename Attender<DType::f16, kPanes, 1>::Shared)},
        whole);
  }
};

}  // namespace

std::vector<Port> hopper_attention_ports() { return {gpu_port<PagedAttention, HopperKernel>()}; }

}  // namespace lanefold::gpu
