#pragma once

#include <string>
#include <vector>

#include "checkpoint/tensor.h"

namespace lanefold {

/// A checkpoint's tensors as a family expects them, whatever kind of file they came from.
struct StoredWeights {
  std::string name;  // starts each error
  Tensors tensors;
  std::vector<std::string> notes;   // what the user must be told
  bool norms_hold_offsets = false;  // the 1 that some families add to a norm's weight is in the file
  std::string_view remedy = "check that its config.json belongs with its weights";  // for tensors that do not fit
};

}  // namespace lanefold
