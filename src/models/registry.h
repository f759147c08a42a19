#pragma once

#include <span>
#include <string_view>

#include "base/result.h"

namespace lanefold {

class Config;
class Scope;

struct Family {
  std::string_view name;      // `model_type` in config.json
  std::string_view examples;  // models that belong to it, for `lanefold families`
  void (*record)(const Config& config, const Scope& weights);
};

std::span<const Family> families();

/// An `unsupported` error lists the families that there are.
Result<const Family*> find_family(std::string_view model_type);

}  // namespace lanefold
