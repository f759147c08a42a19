#pragma once

#include "checkpoint/tensor.h"

namespace lanefold {

/// A matrix whose rows are little-endian streams of codes, with the groups' scales in a matrix of their own.
/// MLX, ModelOpt and block FP8 all store theirs so.
class GroupedCodec : public Codec {
 public:
  /// Scales of a plain type are taken as they are. Bytes are E4M3 for groups of 16, and otherwise powers of two.
  struct Stored {
    Tensor codes;
    Tensor scales;
    std::optional<Tensor> offsets;
    std::optional<Tensor> matrix_scale;
    int rows_per_scale = 1;
    int rows_per_matrix = 1;  // each matrix of a bank starts a new row of scales
  };

  explicit GroupedCodec(Stored stored) : stored_(std::move(stored)) {}

  void unpack(int row, UnpackedRow& to) const override;
  void release(int first, int count) const override;

 private:
  Stored stored_;
};

}  // namespace lanefold
