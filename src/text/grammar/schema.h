#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/json.h"

namespace lanefold {

// XGrammar recurses through references and patterns, and its time grows with each of these.
constexpr size_t kMostSchemaBytes = size_t{1} << 20;  // of all the schemas that one request enforces
constexpr int kMostSchemaNesting = 1024;              // summed over the schemas that references lead to
constexpr size_t kLongestPattern = 1024;

/// Refuses a JSON schema that is past a limit, or that goes in a circle without describing a value. Otherwise it gives
/// a sentence for each kind of keyword that XGrammar would pass over without a word.
Result<std::vector<std::string>> check_schema(const Json& schema);

}  // namespace lanefold
