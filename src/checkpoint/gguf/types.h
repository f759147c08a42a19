#pragma once

// The types of a GGUF's tensors.

#include "checkpoint/tensor.h"

namespace lanefold {

struct GgufType {
  uint32_t id;
  std::string_view name;
  int block_columns = 0;  // 0 for a type that is known by name only
  int block_bytes = 0;
  /// Null unless it is quantised. `matrix` is the whole tensor.
  void (*unpack)(std::span<const std::byte> matrix, size_t row, UnpackedRow& to) = nullptr;
  std::optional<DType> plain;
  int trailing_bytes = 0;  // after the last block
};

/// Null if there is none.
const GgufType* find_gguf_type(uint32_t id);

/// Gives `tensor`, which is a matrix or a bank of a quantised type, its format and its codec.
void attach_codec(const GgufType& type, Tensor& tensor);

}  // namespace lanefold
