#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "checkpoint/stored_weights.h"

namespace lanefold {

/// Each is one word of a tensor's name, or several with dots between them.
struct Renaming {
  std::string_view from;
  std::string_view to;
};
using Renamings = std::span<const Renaming>;

/// Goes through the words from the left, and at each takes the first renaming that fits, trying `own` before `common`.
std::string renamed(std::string_view name, Renamings own, Renamings common = {});

/// Gives each tensor the name that `rename` makes of its present one, and keeps the file's in `stored_name`.
Status rename_tensors(StoredWeights& weights, const std::function<std::string(const std::string&)>& rename);

}  // namespace lanefold
