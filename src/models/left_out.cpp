#include "models/left_out.h"

namespace lanefold {

void leave_out_tower(std::string_view sense, std::initializer_list<Scope> modules) {
  for (const Scope& module : modules) {
    if (!module.exists()) continue;
    module.recorder().note(formatted("the checkpoint's {} tower is not loaded, so the model takes text only", sense));
    module.ignore();
  }
}

void leave_out_prediction_layers(const Scope& layers) {
  if (!layers.exists()) return;
  layers.recorder().note(
      "the checkpoint's multi-token prediction layers are not loaded; replies do not depend on them");
  layers.ignore();
}

}  // namespace lanefold
