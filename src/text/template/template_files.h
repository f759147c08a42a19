#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/result.h"

namespace lanefold::jinja {

struct Source {
  std::string place;  // for errors: the file
  std::string text;
};

/// By name; a lone template is "default". Empty if the checkpoint has none.
using Sources = std::map<std::string, Source>;

struct TemplateFiles {
  Sources sources;
  std::map<std::string, std::string> special_tokens;
};

Result<TemplateFiles> read_template_files(const std::filesystem::path& folder);

}  // namespace lanefold::jinja
