#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "plan/port.h"

namespace lanefold {

struct InstructionSet {
  std::string_view name;
  int64_t highway_target = 0;
  bool tunes_for_zen3 = false;  // see kernels/zen3_tiles-inl.h
  bool tunes_for_zen4 = false;  // see kernels/zen4-inl.h
};

/// What LANEFOLD_DISABLE may turn off. Each takes those after it along.
constexpr std::array<std::string_view, 3> kOptionalInstructionSets{"avx2", "avx512", "avx512_bf16"};
constexpr std::string_view kZen3Tuning = "zen3";
constexpr std::string_view kZen4Tuning = "zen4";
constexpr std::array kCpuFeatures{kOptionalInstructionSets[0], kOptionalInstructionSets[1], kOptionalInstructionSets[2],
                                  kZen3Tuning, kZen4Tuning};

/// The best one that this build and this CPU have, that is not disabled, and that is no better than `ceiling`.
InstructionSet choose_instruction_set(const Disabled& disabled, std::string_view ceiling = {});

}  // namespace lanefold
