#pragma once

// Where the models on this machine are. No file is opened.

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lanefold::server {

enum class Origin { given, hub, folder, lmstudio };

std::string_view name_of(Origin origin);

struct FoundModel {
  std::string id;
  Origin origin = Origin::folder;
  std::filesystem::path path;  // a folder or a GGUF; empty for a shape, and where there is a `problem`
  std::string problem;         // why there is nothing to open
  uint64_t size_bytes = 0;
  uint64_t stamp = 0;  // changes when one of its files does

  bool operator==(const FoundModel&) const = default;
};

struct Search {
  std::vector<FoundModel> models;  // a second one with the same id has "~2" after it
  std::vector<std::string> notes;  // of places that cannot be read
};

/// In the hub cache, `folders` and LM Studio's folders. With `wanted`, it passes over what cannot have that id. That is
/// only ever compared with names, and never made a path.
Search search_models(std::span<const std::filesystem::path> folders, std::string_view wanted = {});

/// Takes its size and stamp from its files.
FoundModel found_at(std::filesystem::path path, std::string id, Origin origin);

}  // namespace lanefold::server
