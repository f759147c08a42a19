#pragma once

// Seeded numbers, weights and batches.

#include <optional>
#include <span>
#include <vector>

#include "ops/batch.h"
#include "ops/program.h"
#include "plan/backend.h"

namespace lanefold {

constexpr std::array kOperandTypes{DType::f16, DType::bf16};
constexpr std::array kActivations{Activation::none,     Activation::silu,      Activation::gelu_tanh,
                                  Activation::gelu_erf, Activation::relu,      Activation::relu_squared,
                                  Activation::sigmoid,  Activation::quick_gelu};

class Random {
 public:
  explicit Random(uint32_t seed) : seed_(seed) {}

  uint32_t bits();
  int below(int limit) { return static_cast<int>(bits() % limit); }
  /// Bell-shaped around `mean`, except that one in 64 lies eight times as far out.
  std::vector<float> numbers(size_t count, float deviation = 1, float mean = 0);
  std::vector<TokenId> tokens(int count, int vocabulary);
  /// 0 to count - 1.
  std::vector<int> shuffled(int count);

 private:
  uint32_t seed_;
  uint32_t drawn_ = 0;
};

/// How a checkpoint holds some rows of a matrix.
struct Storage {
  DType type = DType::f32;
  bool transposed = false;
  bool seeded = false;
  std::optional<Scheme> scheme;  // one of test_formats()
  int rows = 0;                  // 0 for an even share of those that are left
};

/// A matrix with one part for each storage, scaled to keep its outputs near 1. Unless they are seeded or quantised,
/// its numbers are exact in both f16 and bf16, so it does not matter whether a back end rounds them.
Weight random_matrix(Random& random, int rows, int columns, std::span<const Storage> storages);
Weight random_bank(Random& random, int experts, int rows, int columns, const Storage& storage);
WeightId add_matrix(Program& program, Random& random, int rows, int columns);
WeightId add_vector(Program& program, Random& random, int size, float mean = 0);
Norm add_norm(Program& program, Random& random, int size, float offset = 0);
WeightId add_frequencies(Program& program, int count);
/// Its heads forget over spans from a few tokens to hundreds.
Decay add_decay(Program& program, Random& random, Columns steps, int heads);

/// One sequence of random tokens that ends just before position `end`, or starts at 0. Its pages are all page 0, which
/// suits a program with no cache.
Batch plain_batch(Random& random, int rows, int vocabulary = 1, int end = 0);

/// The least limits that admit every batch.
Limits limits_for(std::span<const Batch> batches);

}  // namespace lanefold
