#pragma once

// Runs a kernel on the host: one block at a time, with one fiber for each lane.

#include <cstddef>
#include <cstdint>

#include "backends/gpu/platform/runtime.h"

namespace lanefold::gpu::sim {

struct Machine {
  int wave_lanes = 32;
  int shared_bytes = 0;
  bool reversed = false;  // run the last block and the last lane first, to expose code that relies on an order
};

/// Refuses a launch that the machine would refuse, lanes that do not all meet, and a block that does not await its
/// inputs.
Status run_kernel(const Machine& machine, const KernelCall& call, const LaunchShape& shape);

// The rest is for the lane that is running.

struct Place {
  int thread = 0;
  Grid block;
  Grid blocks;
  std::byte* shared = nullptr;  // full of NaN at first
};
extern constinit Place place;

enum class Scope { group, wave, block };  // a group is 32 lanes

/// Returns when every lane of the scope has called it. They must give the same `site`.
void meet(Scope scope, uint32_t site);

/// Where lanes put what they hand one another at their next meet(). It can be read until the meet() after that.
constexpr size_t kMailboxBytes = 2112;
void* mailbox(Scope scope);

/// The destination holds NaN until the copy is awaited, so that a missing wait shows. A null `from` gives zeros.
void start_copy(void* to, const void* from);
void commit_copies();
void await_copies(int pending_groups);

void await_inputs();

/// Fails the launch.
void fault(const char* what);
inline void require(bool condition, const char* otherwise) {
  if (!condition) fault(otherwise);
}

}  // namespace lanefold::gpu::sim
