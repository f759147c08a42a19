#pragma once

#include <optional>
#include <vector>

#include "ops/batch.h"
#include "ops/program.h"

namespace lanefold {

struct TransformerShape {
  int hidden = 136;
  int head_size = 64;
  int kv_heads = 1;
  int query_heads = 3;
  int mlp = 264;
  int vocabulary = 99;
  bool samples = false;
  std::optional<Scheme> scheme;  // of every matrix
  bool bitlinear = false;        // for the linears that begin a block
  bool hybrid = false;           // Mamba-2 and a delta net stand for attention, and experts for the MLPs
};

/// Two layers with seeded weights. The first is like Llama's; the second has all that other families add.
struct Transformer {
  Transformer(DType type, const TransformerShape& transformer_shape);

  TransformerShape shape;
  Program program;
  ValueId hidden;  // before the last norm, whose rounding would hide most differences
  ValueId logits;
};

/// One way of running some prompts. Sequence s always has the same tokens, and position p of it the same sampling.
struct Serving {
  std::vector<int> lengths;
  std::vector<int> chunks;  // the sizes that each sequence is cut into, over and over, each starting at its own place
  bool together = true;     // or else one sequence after another, all in one state slot
  int output_stride = 1;
};

struct Place {
  int sequence = 0;
  int position = 0;

  auto operator<=>(const Place&) const = default;
};

struct Steps {
  std::vector<Batch> batches;
  std::vector<Place> places;  // of all the batches' outputs, in order
};
Steps steps_of(const Serving& serving, int vocabulary);

}  // namespace lanefold
