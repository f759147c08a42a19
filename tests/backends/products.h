#pragma once

// The numbers that a port multiplies. Rounding them as it does keeps the bounds far below one step of a quantiser.

#include <vector>

#include "ops/reference.h"
#include "plan/binding.h"

namespace lanefold {

/// A number and how far a port's may be from it.
struct Inexact {
  double value = 0;
  double error = 0;
};

/// The error of an f32 sum in any order, relative to the sum of its terms' magnitudes.
double sum_error(size_t terms);

/// All about a binding that changes what a product must give.
struct Arithmetic {
  struct Matrix {
    bool keeps_codes = false;
    DType type = DType::f32;  // of its values, if it does not

    auto operator<=>(const Matrix&) const = default;
  };

  explicit Arithmetic(const Binding& binding);
  auto operator<=>(const Arithmetic&) const = default;

  /// The CPU multiplies codes by activations that it quantises to int8, in groups. A GPU expands them to the operand
  /// type, as round(level * round(scale) + round(offset)).
  bool integer_dots;
  bool rounds_quotients;  // of a BitLinear, to the operand type
  std::vector<Matrix> matrices;
};

/// What the prologues give.
std::vector<Inexact> multiplicands(Reference& reference, const FusedLinear& op);
std::vector<Inexact> multiplicands(Reference& reference, const BitLinear& op, bool rounds_quotients);

/// A number that lies within its error of a tie may be rounded either way.
Inexact rounded(Inexact x, DType type);

/// Integer dots quantise `x` first, unless a BitLinear has.
std::vector<Inexact> projected(Reference& reference, const Arithmetic& arithmetic, const Projection& projection,
                               const std::vector<Inexact>& x, bool quantized_already, int expert = 0);

/// A port may give an entry's exact value, or the value that it multiplies by.
std::vector<Inexact> embedded(Reference& reference, const Arithmetic& arithmetic, const Embed& op);

}  // namespace lanefold
