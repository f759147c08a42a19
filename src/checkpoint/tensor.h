#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/numbers.h"
#include "base/result.h"
#include "checkpoint/format.h"

namespace lanefold {

struct Tensor {
  std::string_view type_name;         // as the file spells it
  std::optional<DType> type;          // empty for the types that only buffers and quantised weights have
  std::vector<uint64_t> shape;        // of its numbers, however they are packed
  std::span<const std::byte> bytes;   // row-major, at any alignment
  std::shared_ptr<const void> owner;  // keeps `bytes` mapped

  /// Both are given for a quantised matrix, into which its scales have been gathered. The codec of a bank of experts
  /// counts rows on from one expert to the next.
  std::optional<Format> format;
  std::shared_ptr<const Codec> codec;

  bool quantizes_input = false;  // it is the matrix of a BitLinear
  int paired_head_size = 0;  // if not 0, heads of this many rows hold pairs side by side: the rope's, or gate and up
  bool transposed = false;   // each matrix of this bank is stored [inputs, outputs], though `shape` is upright
  std::string stored_name;   // if the file calls it something else
};

/// By the names that transformers gives them.
using Tensors = std::map<std::string, Tensor, std::less<>>;

/// "[8, 6]"
std::string shown(const std::vector<uint64_t>& shape);

/// Adds the tensors of the file `shard`, none of which may be there already.
Status merge_shard(Tensors tensors, std::string_view shard, Tensors& all);

/// The error for a file whose length is not what its header says.
Failure refuse_length(std::string_view file, uint64_t actual, uint64_t promised);

/// The error for a tensor in a format that has no codec.
Failure refuse_format(std::string_view tensor, std::string_view format, std::string_view remedy);

}  // namespace lanefold
