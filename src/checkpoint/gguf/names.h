#pragma once

// What the names of GGUF files say. A split model's parts are NAME-00001-of-00003.gguf and so on.

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lanefold {

constexpr int kMaxGgufParts = 1024;

/// The names of all the parts of the model that this file belongs to, in order. A single file is its only part.
std::vector<std::string> gguf_parts(std::string_view name);

/// Of these files, those that start a GGUF model. With a `tag`, those whose name is that or ends in that word, as
/// model-Q4_K_M.gguf does in q4_k_m.
std::vector<std::string> gguf_models(std::span<const std::string> files, std::string_view tag = {});

/// "a.gguf, b.gguf", cut short if there are many.
std::string some_names(std::span<const std::string> files);

}  // namespace lanefold
