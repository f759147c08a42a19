#include "checkpoint/gguf/names.h"

#include <algorithm>
#include <charconv>

#include "base/result.h"
#include "checkpoint/known_formats.h"

namespace lanefold {
namespace {

constexpr std::string_view kExtension = ".gguf";

bool ends_in(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && equal_in_any_case(text.substr(text.size() - end.size()), end);
}

struct Name {
  std::string_view stem;
  int part = 1;
  int parts = 0;  // 0 unless it is split
};

std::string part_suffix(int part, int parts) { return formatted("-{:05}-of-{:05}", part, parts); }

Name take_apart(std::string_view name) {
  if (!ends_in(name, kExtension)) return {name};
  name.remove_suffix(kExtension.size());
  const size_t suffix = part_suffix(1, 1).size();
  if (name.size() < suffix) return {name};
  Name split{name.substr(0, name.size() - suffix)};
  const char* start = name.data() + split.stem.size();
  std::from_chars(start + 1, start + 6, split.part);
  std::from_chars(start + 10, start + 15, split.parts);
  const bool in_range = split.part >= 1 && split.part <= split.parts && split.parts <= kMaxGgufParts;
  return in_range && name.ends_with(part_suffix(split.part, split.parts)) ? split : Name{name};
}

bool has_tag(std::string_view stem, std::string_view tag) {
  if (!ends_in(stem, tag)) return false;
  stem.remove_suffix(tag.size());
  return stem.empty() || std::string_view("-._/").find(stem.back()) != std::string_view::npos;
}

}  // namespace

std::vector<std::string> gguf_parts(std::string_view name) {
  const Name split = take_apart(name);
  if (split.parts == 0) return {std::string(name)};
  const std::string_view extension = name.substr(name.size() - kExtension.size());
  std::vector<std::string> parts;
  for (int part = 1; part <= split.parts; ++part) {
    parts.push_back(formatted("{}{}{}", split.stem, part_suffix(part, split.parts), extension));
  }
  return parts;
}

std::vector<std::string> gguf_models(std::span<const std::string> files, std::string_view tag) {
  std::vector<std::string> models;
  for (const std::string& file : files) {
    const Name name = take_apart(file);
    // The first is a vision tower, and the second a quantiser's notes.
    const bool is_companion = file.find("mmproj") != std::string::npos || has_tag(name.stem, "imatrix");
    if (!ends_in(file, kExtension) || name.part != 1 || is_companion) continue;
    if (equal_in_any_case(file, tag)) return {file};
    if (tag.empty() || has_tag(name.stem, tag)) models.push_back(file);
  }
  std::ranges::sort(models);
  return models;
}

std::string some_names(std::span<const std::string> files) {
  constexpr size_t kMostShown = 30;
  std::string names;
  for (const std::string& file : files.first(std::min(files.size(), kMostShown))) {
    names += formatted("{}{:.200}", names.empty() ? "" : ", ", file);
  }
  return files.size() > kMostShown ? formatted("{} and {} more", names, files.size() - kMostShown) : names;
}

}  // namespace lanefold
