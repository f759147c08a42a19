#pragma once

// Quantised safetensors keep a matrix's scales in tensors beside it. Each of these gathers them into the matrix, and
// gives it its true shape, its format and a codec. No weight is read.

#include "checkpoint/config.h"
#include "checkpoint/stored_weights.h"

namespace lanefold {

/// Whichever of the others `model`, which is config.json, calls for.
Status gather_quantized(const Config& model, StoredWeights& weights);

// `settings` is config.json's section on quantisation.
Status gather_mlx(const Config& settings, Tensors& tensors);
Status gather_modelopt(StoredWeights& weights);
Status gather_block_fp8(const Config& settings, StoredWeights& weights);
Status gather_mxfp4(Tensors& tensors);
Status gather_bitnet(const Config& settings, Tensors& tensors);

}  // namespace lanefold
