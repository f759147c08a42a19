#include <cstdlib>

#include "hardware/cuda_coverage.h"
#include "hardware/rocm_coverage.h"

/// Whatever else a list holds, it covers a device that it names.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace lanefold;
  const std::string list(reinterpret_cast<const char*>(data), size);
  if (cuda_coverage(list + ";90", {9, 0}) != Coverage::machine_code) std::abort();
  if (rocm_coverage(list + ";gfx1151", "gfx1151") != Coverage::machine_code) std::abort();
  if (wave_lanes_of(list) == 0 && rocm_coverage("gfx1151", list) != Coverage::undetermined) std::abort();
  return 0;
}
