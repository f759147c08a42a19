#pragma once

// Every kind of scheme that a checkpoint may hold, and random matrices of them.

#include <memory>
#include <vector>

#include "backends/inputs.h"

namespace lanefold {

constexpr Scheme kQ4{.bits = 4, .zero = 8};
constexpr Scheme kQ8{.bits = 8, .zero = 128};
constexpr Scheme kQ4K{.bits = 4, .offsets = true, .nested = true};
constexpr Scheme kQ6K{.bits = 6, .zero = 32, .group = 16, .nested = true};
constexpr Scheme kAffine4{.bits = 4, .group = 64, .scale_type = DType::bf16, .offsets = true};
constexpr Scheme kBlockFp8{.bits = 8, .levels = Levels::e4m3, .group = 128, .scale_type = DType::f32};
constexpr Scheme kTernary{.bits = 2, .zero = 1, .group = 0, .row_scales = true};
constexpr Scheme kBlockTernary{.bits = 2, .zero = 1, .group = 256};

const std::vector<Format>& test_formats();
/// The one of those that has this scheme.
const Format& format_with(const Scheme& scheme);

/// The least width from `columns` that files of this scheme have.
int width_for(const Scheme& scheme, int columns);

/// Unlike a seeded part's, its scales use every bit of their type, and a few are zero. Row 1 has only the highest level
/// and row 2 only the lowest, which brings sums to their limits.
std::shared_ptr<const Codec> random_codec(Random& random, const Scheme& scheme, int rows, int columns, float deviation);

}  // namespace lanefold
