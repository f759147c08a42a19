#pragma once

#include <span>
#include <utility>
#include <vector>

#include "plan/backend.h"

namespace lanefold {

constexpr size_t kAlignment = 256;

/// Where the values that are not pinned lie in one block of memory. Values whose lives do not overlap share it.
struct Arena {
  std::vector<std::pair<ValueId, size_t>> offsets;
  size_t bytes = 0;
};

/// No stage's output overlaps one of its inputs.
Arena lay_out_arena(const Program& program, std::span<const Stage> stages, int rows);

}  // namespace lanefold
