#pragma once

#include <vector>

#include "ops/reference.h"

namespace lanefold {

/// How far each number of `out`, which `op` writes, may lie from the reference's after the step that it has just run.
/// Each bound follows from the arithmetic that a port may use. A bound of 0 asks for the same number.
std::vector<double> bounds_of(Reference& reference, const Op& op, ValueId out);

}  // namespace lanefold
