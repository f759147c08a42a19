#include "plan/capability.h"

#include <algorithm>

#include "checkpoint/known_formats.h"

namespace lanefold {
namespace {

Capability capability_of(const Weight& weight, const Format& format, const Packing& packing, BackendKind backend) {
  if (packing.layout->keeps_codes) {
    if (!is_widened(format)) return {};
    return {Capability::Kind::convert, formatted("{}-bit codes", format.scheme.held_bits()),
            formatted("the {} back end packs only even widths; no value changes", title_of(backend))};
  }
  const std::string cause = weight.quantized()
                                ? formatted("no {} port takes these codes in this shape and op", title_of(backend))
                                : "they share a projection with matrices that are not quantised";
  return {
      Capability::Kind::convert, std::string(name_of(packing.type)),
      cause + (packing.type == DType::f32 ? "; no value changes" : "; values are rounded") + ", and take more memory"};
}

/// A table that is also the head, and a gated MLP. BitNet leaves its table in 16 bits.
Program probe(const Format& format) {
  constexpr int kWidth = 4096;
  Program program(DType::f16);
  const auto matrix = [&](std::optional<Format> stored) {
    const WeightPart part{.name = "a matrix",
                          .source = WeightPart::Source::seeded,
                          .type = DType::f16,
                          .rows = kWidth,
                          .format = std::move(stored)};
    return program.add(Weight{{part}, kWidth});
  };
  const bool bitnet = is_bitnet(format.scheme);
  const Norm norm{program.add(Weight::from_numbers("a norm", std::vector<float>(kWidth, 1))), 1};
  const WeightId table = bitnet ? matrix(std::nullopt) : matrix(format);
  const ValueId x = record(program, Embed{table});
  const FusedLinear gated{x, norm, {matrix(format)}, Activation::silu, {matrix(format)}};
  const ValueId hidden = bitnet ? record(program, BitLinear{gated}) : record(program, gated);
  program.pin(record(program, FusedLinear{hidden, norm, {table}}));
  return program;
}

}  // namespace

std::string Capability::verdict() const {
  switch (kind) {
    case Kind::native: return "native";
    case Kind::convert: return "converts to " + result;
    case Kind::unsupported: return "unsupported";
  }
  __builtin_unreachable();
}

Capability capability_of(const Target& target, const Format& format) {
  const Result<Binding> binding = bind_program(probe(format), target, {.rows = 512});
  if (!binding) return {.kind = Capability::Kind::unsupported, .reason = binding.error().message};
  return std::ranges::max(formats_in(*binding), {}, [](const FormatUse& use) { return use.capability.kind; })
      .capability;
}

std::vector<FormatUse> formats_in(const Binding& binding) {
  std::vector<FormatUse> uses;
  for (size_t i = 0; i < binding.packings.size(); ++i) {
    const Weight& weight = binding.program.weights()[i];
    for (const WeightPart& part : weight.parts) {
      if (!part.format || binding.packings[i].layout == nullptr) continue;
      const FormatUse use{part.format->name,
                          capability_of(weight, *part.format, binding.packings[i], binding.target.table->kind), 0,
                          part.name};
      const auto known = std::ranges::find_if(uses, [&](const FormatUse& other) {
        return other.format == use.format && other.capability == use.capability;
      });
      ++(known == uses.end() ? uses.emplace_back(use) : *known).matrices;
    }
  }
  return uses;
}

std::vector<std::string> conversion_notes(const Binding& binding) {
  std::vector<std::string> notes;
  for (const auto& [format, capability, matrices, first] : formats_in(binding)) {
    if (capability.kind != Capability::Kind::convert) continue;
    notes.push_back(formatted("{} is converted to {} on {}, in {}{}: {}", format, capability.result,
                              binding.target.device.id, first,
                              matrices > 1 ? formatted(" and {} more matrices", matrices - 1) : "", capability.reason));
  }
  return notes;
}

}  // namespace lanefold
