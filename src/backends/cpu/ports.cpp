#include "backends/cpu/ports.h"

#include <array>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/scratch.h"

namespace lanefold {
namespace {

/// A port that is named after its op and takes all of its cases.
template <class OpType, class Scratch = void>
struct Kernel {
  using Served = OpType;
  static constexpr std::string_view kName = OpType::kName;

  static size_t scratch_bytes(const OpType& op, const Site& site)
    requires(!std::is_void_v<Scratch>)
  {
    ScratchCursor cursor(site);
    [[maybe_unused]] const Scratch pieces(op, site, cursor);
    return cursor.bytes();
  }

  static void launch(const OpType& op, const CpuCall& call) {
#define LANEFOLD_LAUNCH_ON(target, instruction_set) \
  if (call.highway_target == (target)) return instruction_set::launch(op, call);
    HWY_VISIT_TARGETS(LANEFOLD_LAUNCH_ON)
#undef LANEFOLD_LAUNCH_ON
  }
};

template <class OpType, class Scratch = void>
struct MatrixKernel : Kernel<OpType, Scratch> {
  static constexpr const Layout* kLayout = &kPanelLayout;
};

struct FusedLinearKernel : MatrixKernel<FusedLinear, LinearScratch> {
  static constexpr std::string_view kServes = "gate and up weights of one type";
  static bool accepts(const FusedLinear& op, const Site& site) {
    const Program& program = *site.program;
    return !given(op.up.weight) || program[op.up.weight].type() == program[op.projection.weight].type();
  }
};

/// A task is one KV head of one row. Where that would leave threads idle for long, the expansion shares out the spans.
struct DecodeAttention : Kernel<PagedAttention, AttentionScratch> {
  static constexpr std::string_view kName = "paged_attention_decode";
  static constexpr std::string_view kServes = "up to 8 rows, with a KV head for each thread or up to 1,024 tokens";
  static bool accepts(const PagedAttention& op, const Site& site) {
    const int tasks = site.bucket.rows * (*site.program)[op.scoring.cache].heads;
    return site.bucket.rows <= kFewRows && (tasks >= site.device->units || site.bucket.context <= 8 * kSpanTokens);
  }
};

/// The same kernel, with several rows to a task.
struct PrefillAttention : Kernel<PagedAttention, AttentionScratch> {
  static constexpr std::string_view kName = "paged_attention_prefill";
  static constexpr std::string_view kServes = "more than 8 rows";
  static bool accepts(const PagedAttention& /*op*/, const Site& site) { return site.bucket.rows > kFewRows; }
};

template <class KernelType>
constexpr Port port() {
  return make_port<typename KernelType::Served, CpuCall, KernelType>();
}

constexpr std::array kPorts{
    port<MatrixKernel<Embed>>(),
    port<Kernel<SelectRows>>(),
    port<Kernel<Slice>>(),
    port<Kernel<Add>>(),
    port<Kernel<Activate>>(),
    port<Kernel<SoftCap>>(),
    port<Kernel<RmsNorm>>(),
    port<Kernel<LayerNorm>>(),
    port<Kernel<FusedAddRmsNorm>>(),
    port<Kernel<QuantizeRows>>(),
    port<MatrixKernel<Linear, LinearScratch>>(),
    port<FusedLinearKernel>(),
    port<Kernel<Rotate, RopeScratch>>(),
    port<Kernel<KvAppend>>(),
    port<Kernel<FusedRopeQkAppend, RopeScratch>>(),
    port<DecodeAttention>(),
    port<PrefillAttention>(),
    port<Kernel<AttentionPartial, AttentionScratch>>(),
    port<Kernel<MergeStates, MergeScratch>>(),
    port<Kernel<AdjustLogits>>(),
    port<Kernel<AddGumbelNoise>>(),
    port<Kernel<Argmax>>(),
    port<Kernel<SortFilter, FilterScratch>>(),
    port<Kernel<GumbelMaxSample>>(),
    port<Kernel<RejectionSample, FilterScratch>>(),
    port<Kernel<TokenLogprob>>(),
};

}  // namespace

std::span<const Port> cpu_ports() { return kPorts; }

}  // namespace lanefold
