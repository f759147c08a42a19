#include "checkpoint/hub/gguf_choice.h"

#include <algorithm>

#include "checkpoint/gguf/names.h"

namespace lanefold::hub {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> whole_ggufs(const fs::path& snapshot, std::string_view tag) {
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot)) {
    files.push_back(entry.path().lexically_relative(snapshot));
  }
  std::vector<std::string> models = gguf_models(files, tag);
  const auto is_there = [&](const std::string& part) { return fs::exists(snapshot / part); };
  std::erase_if(models, [&](const std::string& first) { return !std::ranges::all_of(gguf_parts(first), is_there); });
  return models;
}

}  // namespace

std::vector<std::string> ggufs_in(const Listing& listing, std::string_view tag) {
  std::vector<std::string> files;
  for (const auto& [name, file] : listing) files.push_back(name);
  return gguf_models(files, tag);
}

Result<std::vector<RemoteFile>> choose_gguf(std::string_view id, const Listing& listing, std::string_view tag) {
  const std::vector<std::string> all = ggufs_in(listing);
  if (all.empty()) return fail(ErrorKind::not_found, "{} has no GGUF file; leave out ':{}'", id, tag);
  const std::vector<std::string> chosen = ggufs_in(listing, tag);
  if (chosen.size() != 1) {
    return fail(ErrorKind::not_found,
                "{} has {} GGUF file for '{}'; after the colon, give the end or the whole of one of {}", id,
                chosen.empty() ? "no" : "more than one", tag, some_names(chosen.empty() ? all : chosen));
  }
  std::vector<RemoteFile> files;
  for (const std::string& part : gguf_parts(chosen.front())) {
    if (!listing.contains(part)) return fail(ErrorKind::bad_input, "{} lacks {}; choose another file", id, part);
    files.push_back(listing.at(part));
  }
  return files;
}

std::vector<fs::path> cached_ggufs(const ModelCache& cache, std::string_view tag) {
  const fs::path snapshots = cache.folder() / "snapshots";
  if (!fs::exists(snapshots)) return {};
  std::vector<fs::path> revisions;
  for (const fs::directory_entry& entry : fs::directory_iterator(snapshots)) {
    if (entry.is_directory()) revisions.push_back(entry.path());
  }
  const std::string main = cache.main_commit();
  std::ranges::sort(revisions, {}, [&](const fs::path& path) { return std::pair(path.filename() != main, path); });

  std::set<std::string> seen;
  std::vector<fs::path> models;
  for (const fs::path& revision : revisions) {
    for (const std::string& name : whole_ggufs(revision, tag)) {
      if (seen.insert(name).second) models.push_back(revision / name);
    }
  }
  return models;
}

}  // namespace lanefold::hub
