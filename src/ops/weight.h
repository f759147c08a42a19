#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "base/result.h"
#include "checkpoint/format.h"

namespace lanefold {

/// Consecutive rows of a weight that come from one place.
struct WeightPart {
  enum class Source {
    mapped,  // `data` points into a MappedFile
    memory,  // `data` points into ordinary memory
    seeded,  // element (r, c) is mean + deviation * seeded_number(seed, r * columns + c), rounded to `type`
  };

  std::string name;
  Source source = Source::memory;
  DType type = DType::f32;
  int rows = 0;

  const std::byte* data = nullptr;    // element (0, 0), at any alignment
  size_t row_stride = 0;              // in elements
  size_t column_stride = 1;           // in elements; not 1 where the file holds the transpose
  std::shared_ptr<const void> owner;  // keeps `data` alive

  uint32_t seed = 0;
  float mean = 0;
  float deviation = 0;

  /// Given for a quantised part, which has no `type` or `data`. Unless it is seeded, `codec` reads it.
  std::optional<Format> format;
  std::shared_ptr<const Codec> codec;

  /// For a quantised part. `to` was made for its scheme and width. May be called from several threads.
  void unpack(int row, UnpackedRow& to) const;
};

/// A matrix [outputs, inputs] that has not been read yet: its parts stacked. A vector is a matrix of one column.
struct Weight {
  std::vector<WeightPart> parts;
  int columns = 1;
  /// In a bank, `parts` is the first expert's matrix, which all but the functions about experts speak of.
  std::vector<WeightPart> later_experts;

  /// One matrix for each expert. There is at least one.
  static Weight bank(std::vector<WeightPart> experts, int columns);
  static Weight from_numbers(std::string name, std::vector<float> numbers, int columns = 1);

  int experts() const { return 1 + static_cast<int>(later_experts.size()); }
  Weight expert(int index) const;
  /// Refuses a bank unless it has `count` experts of one shape and format.
  Status check_bank(int count) const;

  int rows() const;
  const std::string& name() const { return parts.front().name; }
  /// The type that its parts share, or f32 if they differ.
  DType type() const;

  /// Whether every part is.
  bool quantized() const;

  /// Writes `count` rows from `first`, row after row, as `as`, whatever their format. May be called from several
  /// threads.
  void read_rows(int first, int count, DType as, std::byte* to) const;
  std::vector<float> read_all() const;

  /// Call this on rows once they are packed, so that the file's copy does not stay resident beside the packed one.
  void release_rows(int first, int count) const;
};

}  // namespace lanefold
