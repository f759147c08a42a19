#pragma once

// Weights that are made from other weights. Nothing is computed until their rows are read.

#include <utility>

#include "ops/weight.h"

namespace lanefold {

/// The formats that quantize() makes. Their codes are those of llama.cpp's quantiser.
constexpr std::string_view kQuantizableFormats[] = {"Q8_0", "Q5_1", "Q5_0", "Q4_1", "Q4_0"};

/// `dense` has whole groups in a row.
Weight quantize(const Weight& dense, const Format& format);

/// `count` rows from `first`.
Weight slice_rows(const Weight& weight, int first, int count);

/// `count` columns from `first`, of a weight that has one part. If it is quantised, both are whole groups and blocks.
Weight slice_columns(const Weight& weight, int first, int count);

/// Deals the rows of a weight that has one part to two weights in turn, `run` rows at a time.
std::pair<Weight, Weight> deal_rows(const Weight& weight, int run);

/// `weight` has one part, in which each head holds the rope's pairs side by side. In the result a head has the first of
/// every pair, and then the second.
Weight split_pairs(const Weight& weight, int head_size);

}  // namespace lanefold
