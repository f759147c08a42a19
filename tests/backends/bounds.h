#pragma once

#include <vector>

#include "backends/products.h"

namespace lanefold {

/// Each number of `out`, which `op` writes, after the step that the reference has just run, and how far a port's may
/// lie from it. Each bound follows from the arithmetic that a port may use. A bound of 0 asks for the same number. The
/// numbers are the reference's own, except that quantised products have their factors rounded as `arithmetic` says.
std::vector<Inexact> expected_of(Reference& reference, const Arithmetic& arithmetic, const Op& op, ValueId out);

}  // namespace lanefold
