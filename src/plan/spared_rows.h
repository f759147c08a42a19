#pragma once

// Of a prompt's rows, few need logits. Once the last keys and values are stored, nothing reads the others.

#include "plan/backend.h"

namespace lanefold {

/// Sets the `spared_columns` of the trunk's linears and attention.
void spare_rows(const Program& program, std::span<Stage> trunk);

}  // namespace lanefold
