#include "backends/cpu/ports.h"

#include <array>

#include "backends/cpu/kernels/code_scratch.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/scratch.h"
#include "backends/cpu/route.h"

namespace lanefold {
namespace {

template <class Arguments>
void launch_on_target(const Arguments& arguments, const CpuCall& call) {
#define LANEFOLD_LAUNCH_ON(target, instruction_set) \
  if (call.instructions.highway_target == (target)) return instruction_set::launch(arguments, call);
  HWY_VISIT_TARGETS(LANEFOLD_LAUNCH_ON)
#undef LANEFOLD_LAUNCH_ON
}

template <class Scratch>
size_t bytes_of(const auto& arguments, const Site& site) {
  ScratchCursor cursor(site);
  [[maybe_unused]] const Scratch pieces(arguments, site, cursor);
  return cursor.bytes();
}

/// A port that is named after its op and takes all of its cases. Its kernel is given the op as `Arguments`.
template <class OpType, class Scratch = void, class Arguments = OpType>
struct Kernel {
  using Served = OpType;
  static constexpr std::string_view kName = OpType::kName;

  static decltype(auto) arguments_of(const OpType& op, const Site& site) {
    if constexpr (std::is_same_v<Arguments, OpType>) {
      return op;
    } else {
      return Arguments(op, site);
    }
  }

  static size_t scratch_bytes(const OpType& op, const Site& site)
    requires(!std::is_void_v<Scratch>)
  {
    return bytes_of<Scratch>(arguments_of(op, site), site);
  }

  static void launch(const OpType& op, const CpuCall& call) { launch_on_target(arguments_of(op, call), call); }
};

/// Whether `test` holds for each matrix of an op and its first.
bool all_matrices(const auto& op, const Site& site, const auto& test) {
  const IdList<WeightId> ids = op.operands().matrices;
  return std::ranges::all_of(ids,
                             [&](WeightId id) { return test((*site.program)[id], (*site.program)[*ids.begin()]); });
}

template <class OpType, class Scratch = LinearScratch, class Arguments = PlainProduct>
struct PlainKernel : Kernel<OpType, Scratch, Arguments> {
  static constexpr const Layout* kLayout = &kPanelLayout;
  static constexpr std::string_view kServes = "16- or 32-bit weights, with gate and up of one type";
  static bool accepts(const OpType& op, const Site& site) {
    return all_matrices(op, site, [](const Weight& weight, const Weight& first) {
      return !weight.quantized() && weight.type() == first.type();
    });
  }
};

template <class OpType>
struct CodeLinearKernel : Kernel<OpType, CodeLinearScratch, CodeProduct> {
  static constexpr const Layout* kLayout = &kCodePanelLayout;
  static constexpr std::string_view kName = "quantized_linear";
  static constexpr std::string_view kServes = "quantised weights, with gate and up in parts of the same sizes";
  static bool accepts(const OpType& op, const Site& site) {
    return all_matrices(op, site, [](const Weight& weight, const Weight& first) {
      return weight.quantized() &&
             std::ranges::equal(weight.parts, first.parts, {}, &WeightPart::rows, &WeightPart::rows);
    });
  }
};

struct BitLinearKernel : CodeLinearKernel<BitLinear> {
  static constexpr std::string_view kName = BitLinear::kName;
  static constexpr std::string_view kServes =
      "codes of up to 6 bits but for IQ4, with gate and up in parts of the same sizes";
  static bool accepts(const BitLinear& op, const Site& site) {
    const Product product(op, site);
    return CodeLinearKernel::accepts(op, site) && !takes_form(*site.program, product, InputForm::small_pairs) &&
           !takes_form(*site.program, product, InputForm::floats);
  }
};

struct CodeExpertKernel : CodeLinearKernel<ExpertLinear> {
  static constexpr std::string_view kName = "quantized_expert_linear";
};

/// Both products with the kernel of `Half`, and their combination.
template <class Half>
struct MoeKernel {
  using Served = FusedMoe;
  static constexpr const Layout* kLayout = Half::kLayout;
  static constexpr std::string_view kServes = Half::kServes;
  static bool accepts(const FusedMoe& op, const Site& site) {
    return Half::accepts(op.first(), site) && Half::accepts(op.second(), site);
  }

  static size_t scratch_bytes(const FusedMoe& op, const Site& site) {
    return bytes_of<MoeScratch>(op, site) +
           std::max(Half::scratch_bytes(op.first(), site), Half::scratch_bytes(op.second(), site));
  }

  static void launch(const FusedMoe& op, const CpuCall& whole) {
    const auto between = scratch_of<MoeScratch>(op, whole);
    CpuCall call = whole;
    call.scratch += bytes_of<MoeScratch>(op, whole);

    auto first = Half::arguments_of(op.first(), call);
    first.in = {op.in};
    first.norm = op.norm;
    first.sharers = first.chosen;
    first.out = between.hidden;
    launch_on_target(first, call);
    call.team.barrier();

    auto second = Half::arguments_of(op.second(), call);
    second.in = between.hidden;
    second.out = between.parts;
    launch_on_target(second, call);
    call.team.barrier();

    Combination combination({.shares = op.shares, .residual = op.residual, .out = op.out}, call);
    combination.parts = between.parts;
    launch_on_target(combination, call);
  }
};

struct PlainMoeKernel : MoeKernel<PlainKernel<ExpertLinear>> {
  static constexpr std::string_view kName = FusedMoe::kName;
};

struct CodeMoeKernel : MoeKernel<CodeExpertKernel> {
  static constexpr std::string_view kName = "quantized_fused_moe";
};

struct CodeEmbedKernel {
  using Served = Embed;
  static constexpr const Layout* kLayout = &kCodePanelLayout;
  static constexpr std::string_view kName = "quantized_embed";
  static constexpr std::string_view kServes = "quantised tables";
  static bool accepts(const Embed& op, const Site& site) { return (*site.program)[op.table].quantized(); }

  static void launch(const Embed& op, const CpuCall& call) {
    call.for_each(call.rows, [&](int r) {
      const int entry = op.by_position ? call.batch.rows[r].position : call.batch.rows[r].token;
      read_code_row((*call.program)[op.table], call.matrix(op.table).data, entry, op.scale, call.row(op.out, r));
    });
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
    port<PlainKernel<Embed, void, Embed>>(),
    port<CodeEmbedKernel>(),
    port<Kernel<SelectRows>>(),
    port<Kernel<Slice>>(),
    port<Kernel<Add>>(),
    port<Kernel<Scale>>(),
    port<Kernel<Activate>>(),
    port<Kernel<SoftCap>>(),
    port<Kernel<RmsNorm>>(),
    port<Kernel<GroupNorm>>(),
    port<Kernel<LayerNorm>>(),
    port<Kernel<FusedAddRmsNorm>>(),
    port<Kernel<QuantizeRows>>(),
    port<PlainKernel<Linear>>(),
    port<CodeLinearKernel<Linear>>(),
    port<PlainKernel<FusedLinear>>(),
    port<CodeLinearKernel<FusedLinear>>(),
    port<BitLinearKernel>(),
    port<Kernel<Rotate, RopeScratch>>(),
    port<Kernel<KvAppend>>(),
    port<Kernel<FusedRopeQkAppend, RopeScratch>>(),
    port<DecodeAttention>(),
    port<PrefillAttention>(),
    port<Kernel<AttentionPartial, AttentionScratch>>(),
    port<Kernel<MergeStates, MergeScratch>>(),
    port<RouteKernel>(),
    port<PlainKernel<ExpertLinear>>(),
    port<CodeExpertKernel>(),
    port<Kernel<CombineExperts, void, Combination>>(),
    port<PlainMoeKernel>(),
    port<CodeMoeKernel>(),
    port<Kernel<CausalConv>>(),
    port<Kernel<SsmScan>>(),
    port<Kernel<SsmUpdate>>(),
    port<Kernel<GatedDeltaRule>>(),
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
