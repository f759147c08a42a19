#pragma once

// Parts of a checkpoint that lanefold does not run. Each gets a note, if the checkpoint has it.

#include "models/scope.h"

namespace lanefold {

/// `sense` is "vision" or "audio".
void leave_out_tower(std::string_view sense, std::initializer_list<Scope> modules);

void leave_out_prediction_layers(const Scope& layers);

}  // namespace lanefold
