#pragma once

#include <span>
#include <string_view>

#include "base/result.h"

namespace lanefold {

class Config;
class Scope;

/// Reads config.json and records the whole model. Gives the most tokens that the model can see.
using RecordFamily = int(const Config& file, const Scope& weights);

struct Family {
  std::string_view name;      // `model_type` in config.json
  std::string_view examples;  // models that belong to it, for `lanefold families`
  std::string_view traits;    // what differs from Llama
  RecordFamily* record;
  bool overflows_f16 = false;  // its activations need bf16, whatever type its weights have
};

std::span<const Family> families();

/// The family that `model_type` names. An `unsupported` error lists those that there are.
Result<const Family*> find_family(const Config& config);

}  // namespace lanefold
