#pragma once

#include "plan/backend.h"

namespace lanefold::gpu {

/// A batch as one block that a single copy takes to the workspace. Its arrays are padded to the step's buckets and
/// start at addresses that depend on those alone, so a graph finds them again.
struct StagedBatch {
  size_t bytes = 0;
  BatchView view;  // in the workspace
  int* counters = nullptr;
};

size_t staged_batch_capacity(const Limits& limits);

/// Writes the block to `host`.
StagedBatch stage_batch(const Step& step, std::byte* host);

}  // namespace lanefold::gpu
