#pragma once

// The grouped product: any kernel for many rows serves an ExpertLinear, once the inputs are sorted by expert and cut
// into tiles that have one expert each. A pair is a row and one of its choices.

#include "backends/gpu/kernels/linear.h"

namespace lanefold::gpu {

/// Sorts for a kernel whose blocks take `tokens` rows.
class PairSorter {
 public:
  PairSorter(const ExpertLinear& op, const Site& site, int tokens);

  size_t scratch_bytes() const { return inputs_offset_ + sizeof(uint16_t) * most_pairs_ * inputs_; }
  /// Launches the sort, and gives what is left to do.
  Product sort(const GpuCall& call) const;

 private:
  int tiles_for(int pairs) const { return pairs / tokens_ + std::min(pairs, experts_); }

  const ExpertLinear& op_;
  int tokens_;
  int experts_;
  int inputs_;
  int chosen_;
  int most_pairs_;
  size_t tiles_offset_;  // in scratch, after the pairs
  size_t inputs_offset_;
};

/// The kernel is chosen as for twice the rows that an expert gets on average.
Site site_of_one_expert(const ExpertLinear& op, Site site);

template <class Kernel>
struct Grouped {
  static constexpr std::string_view kName = Kernel::kName;
  static constexpr std::string_view kServes = Kernel::kServes;
  static constexpr const Layout* kLayout = Kernel::kLayout;

  static bool accepts(const ExpertLinear& op, const Site& site) {
    return AnyLinear<Kernel>::accepts(linear_of(op), site_of_one_expert(op, site));
  }
  static size_t scratch_bytes(const ExpertLinear& op, const Site& site) {
    return PairSorter(op, site, Kernel::kTokens).scratch_bytes();
  }
  static void launch(const ExpertLinear& op, const GpuCall& call) {
    Kernel::launch(PairSorter(op, call, Kernel::kTokens).sort(call), call);
  }
};

/// For kernels that take tiles of rows.
template <class... Kernels>
std::vector<Port> tile_ports() {
  std::vector<Port> ports = linear_ports<Kernels...>();
  (ports.push_back(gpu_port<ExpertLinear, Grouped<Kernels>>()), ...);
  return ports;
}

}  // namespace lanefold::gpu
