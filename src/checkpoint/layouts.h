#pragma once

// A family's published checkpoints, transformers, mlx-lm and llama.cpp each name and shape its experts and recurrent
// layers in their own way. These bring them all to one layout, so that a family knows only that. No weight is read.

#include "checkpoint/stored_weights.h"

namespace lanefold {

/// transformers keeps a bank of experts as bare tensors, such as `down_proj` and `down_proj_bias`. This makes them the
/// members of a module, `down_proj.weight` and `down_proj.bias`, so it must come before gather_quantized().
Status make_banks_modules(StoredWeights& weights);

/// This must come after gather_quantized(), since MLX's settings go by the file's names.
Status unify_layout(std::string_view model_type, StoredWeights& weights);

}  // namespace lanefold
