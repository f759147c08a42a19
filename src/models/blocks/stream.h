#pragma once

// The residual stream, and the two ends of a block. A block's norm becomes the prologue of its first linear, and the
// addition of its result the epilogue of its last, so `x += block(rms_norm(x, ...), ...)` records neither by itself.

#include "models/scope.h"

namespace lanefold {

/// f32 activations, a row for each token.
struct Stream {
  Recorder* recorder;
  ValueId value;

  Program& program() const { return recorder->program(); }
  int width() const { return program()[value].width; }
};

/// What a block's first linear reads: a stream with the norm to apply to it, or a value that is normed already.
struct BlockInput {
  ValueId value;
  int width;
  Norm norm;
};

/// A block's last linear, which is recorded where its result is used.
struct LastLinear {
  Projection projection;
  Norm norm;  // of its input; optional
};

/// The type in which the rest of the block must hand over to `last`.
DType input_type(Recorder& recorder, const LastLinear& last);

struct BlockOutput {
  ValueId value;
  LastLinear last;
};

void operator+=(Stream& x, const BlockOutput& output);
void operator+=(Stream& x, const Stream& other);

struct NormConfig {
  float epsilon = 0;
  float offset = 0;  // added to the stored weight
};

Norm load_norm(const Scope& weights, int size, const NormConfig& config);
/// `has_bias` says whether the module has a `bias` beside its `weight`.
Projection load_projection(const Scope& weights, int outputs, int inputs, bool has_bias = false);

BlockInput rms_norm(const Stream& x, const Scope& weights, const NormConfig& config);
BlockInput layer_norm(const Stream& x, const Scope& weights, float epsilon);

/// The norm with `gain` times `factor`.
Norm scaled_norm(const Weight& gain, float factor, float epsilon, const Scope& weights);
/// For a linear that has no norm before it.
BlockInput as_input(const Stream& x);

/// Records a block's last linear with nothing added.
Stream result_of(Recorder& recorder, const BlockOutput& output);
/// An RMS norm that is recorded by itself.
Stream normed(const Stream& x, const Scope& weights, const NormConfig& config);
/// For families that norm a block's result before they add it.
Stream rms_norm(const BlockOutput& output, const Scope& weights, const NormConfig& config);
/// `x += other`, then rms_norm(x), as one op.
BlockInput add_and_rms_norm(Stream& x, const Stream& other, const Scope& weights, const NormConfig& config);

}  // namespace lanefold
