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
  bool holds_decay_rates = false;   // a recurrent layer's `A_log` holds -exp(A_log)
  bool tiles_value_heads = false;   // a delta net's value heads go round its key heads, not one key head after another
  std::string_view remedy = "check that its config.json belongs with its weights";  // for tensors that do not fit
};

}  // namespace lanefold
