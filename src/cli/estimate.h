#pragma once

// A memory plan, as `inspect` and `serve --estimate-memory` print it.

#include "server/estimate.h"

namespace lanefold {

using server::estimate;
using server::Estimate;

Status print_estimate(const Model& model, const Estimate& estimate, bool json);

}  // namespace lanefold
