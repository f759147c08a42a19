#pragma once

// The devices that sim can stand for. The build makes one library for each, naming it in LANEFOLD_SIM_TARGET.

#include <string_view>

#include "backends/gpu/platform/amd_layout.h"
#include "backends/gpu/platform/mma_layout.h"
#include "hardware/device.h"

namespace lanefold::gpu::sim {

struct Sm80 {
  static constexpr std::string_view kName = "sm_80";
  static constexpr BackendKind kKind = BackendKind::cuda;
  static constexpr int kWaveLanes = 32;
  static constexpr int kSharedBytes = 99 * 1024;  // the least of any device that runs sm_80 code
  static constexpr bool kCopiesOverlap = true;
  using Layout = MmaLayout;
};

/// In C = A Bᵀ, lane l holds of row l % 16 of A and of B the columns from first_operand_column(l / 16), and its
/// result i is C[result_row(l / 16, i)][l % 16].
template <int kLanes>
struct Amd {
  static constexpr BackendKind kKind = BackendKind::rocm;
  static constexpr int kWaveLanes = kLanes;
  static constexpr int kSharedBytes = 64 * 1024;
  static constexpr bool kCopiesOverlap = false;
};

struct Gfx1151 : Amd<32> {
  static constexpr std::string_view kName = "gfx1151";
  using Layout = Rdna3Layout;
  static constexpr int first_operand_column(int /*part*/) { return 0; }
  static constexpr int result_row(int part, int i) { return 2 * i + part; }
};

struct Gfx1201 : Amd<32> {
  static constexpr std::string_view kName = "gfx1201";
  using Layout = Rdna4Layout;
  static constexpr int first_operand_column(int part) { return 8 * part; }
  static constexpr int result_row(int part, int i) { return 8 * part + i; }
};

struct Gfx942 : Amd<64> {
  static constexpr std::string_view kName = "gfx942";
  using Layout = CdnaLayout;
  static constexpr int first_operand_column(int part) { return 4 * part; }
  static constexpr int result_row(int part, int i) { return 4 * part + i; }
};

/// It has no matrix instruction.
struct Gfx1030 : Amd<32> {
  static constexpr std::string_view kName = "gfx1030";
  using Layout = PlainLayout<32>;
};

using Target = LANEFOLD_SIM_TARGET;

}  // namespace lanefold::gpu::sim
