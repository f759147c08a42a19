#include "backends/cpu/instruction_set.h"

#include <hwy/targets.h>

namespace lanefold {
namespace {

/// On each kind of CPU, every one includes those before it.
constexpr InstructionSet kInstructionSets[] = {
    {"neon", HWY_NEON_WITHOUT_AES},
    {"sse2", HWY_SSE2},
    {kOptionalInstructionSets[0], HWY_AVX2},
    {kOptionalInstructionSets[1], HWY_AVX3},
    {kOptionalInstructionSets[2], HWY_AVX3_ZEN4},
};

}  // namespace

InstructionSet choose_instruction_set(const Disabled& disabled, std::string_view ceiling) {
  const int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  InstructionSet chosen{"portable", HWY_STATIC_TARGET};
  for (const InstructionSet& set : kInstructionSets) {
    if ((set.highway_target & usable) == 0) continue;
    if (set.highway_target != HWY_STATIC_TARGET && (disabled.has(set.name) || chosen.name == ceiling)) break;
    chosen = set;
  }
#if HWY_ARCH_X86
  if (__builtin_cpu_is("amdfam19h")) {  // Zen 3, and Zen 4, which adds AVX-512 to much the same core
    chosen.tunes_for_zen3 = chosen.highway_target == HWY_AVX2 && !disabled.has(kZen3Tuning);
    chosen.tunes_for_zen4 = chosen.highway_target == HWY_AVX3_ZEN4 && !disabled.has(kZen4Tuning);
  }
#endif
  return chosen;
}

}  // namespace lanefold
