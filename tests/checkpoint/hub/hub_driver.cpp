// Resolves a model without loading it, for test_hub.py: hub_driver everything|all_but_weights MODEL

#include <cstdio>

#include "base/log.h"
#include "checkpoint/hub/hub.h"

int main(int count, char** arguments) {
  using namespace lanefold;
  if (count != 3) return 2;
  const std::string_view mode = arguments[1];
  const Need need = mode == "all_but_weights" ? Need::all_but_weights : Need::everything;
  const auto folder = resolve_model(arguments[2], need);
  if (!folder) {
    log_error(folder.error().message);
    return 1;
  }
  std::puts(folder->c_str());
}
