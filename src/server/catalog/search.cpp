#include "server/catalog/search.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "checkpoint/gguf/names.h"
#include "checkpoint/hub/hub.h"

namespace lanefold::server {
namespace {

namespace fs = std::filesystem;

/// LM Studio's owner/name, and a folder for each quantisation. It also ends a loop of links.
constexpr int kDeepestFolder = 3;

/// The names in a folder, in order and without the hidden ones.
struct Contents {
  std::vector<std::string> files;
  std::vector<std::string> folders;

  bool has_checkpoint() const { return has_safetensors() || std::ranges::count(files, "config.json") > 0; }
  bool has_safetensors() const {
    return std::ranges::any_of(files, [](const auto& name) { return name.ends_with(".safetensors"); });
  }
};

Result<Contents> contents_of(const fs::path& folder) {
  Contents contents;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator(); entry.increment(error)) {
    std::error_code broken_link;
    const std::string name = entry->path().filename();
    if (!name.starts_with('.')) (entry->is_directory(broken_link) ? contents.folders : contents.files).push_back(name);
  }
  if (error) return fail(ErrorKind::system, "cannot read the folder {}: {}", folder.string(), error.message());
  std::ranges::sort(contents.files);
  std::ranges::sort(contents.folders);
  return contents;
}

/// What stands after the colon for one of a hub model's GGUFs: the last word of its name, if that tells it apart.
std::string tag_of(const fs::path& gguf, std::span<const std::string> all) {
  std::string stem = gguf.stem();
  if (gguf_parts(gguf.string()).size() > 1) stem.resize(stem.size() - std::string_view("-00001-of-00002").size());
  const std::string word = stem.substr(stem.find_last_of("-.") + 1);
  return gguf_models(all, word).size() == 1 ? word : gguf.filename().string();
}

class Searcher {
 public:
  explicit Searcher(std::string_view wanted) : wanted_(wanted) {}

  void search_root(const fs::path& root, Origin origin) {
    const Result<Contents> contents = contents_of(root);
    if (!contents) return search_.notes.push_back(contents.error().message);
    if (contents->has_checkpoint()) return search_folder(root, root.filename(), origin, kDeepestFolder);
    for (const std::string& name : gguf_models(contents->files)) add(root / name, name, origin);
    for (const std::string& name : contents->folders) search_folder(root / name, name, origin, 1);
  }

  void search_hub() {
    const Result<std::vector<CachedModel>> models = list_models(wanted_.substr(0, wanted_.find_first_of(":~")));
    if (!models) return search_.notes.push_back(models.error().message);
    for (const CachedModel& model : *models) add_cached(model);
  }

  Search finish() && { return std::move(search_); }

 private:
  void search_folder(const fs::path& folder, const std::string& id, Origin origin, int depth) {
    if (!may_be_wanted(id)) return;
    const Result<Contents> contents = contents_of(folder);
    if (!contents) return add({.id = id, .origin = origin, .problem = contents.error().message});
    const std::vector<std::string> ggufs = gguf_models(contents->files);
    const bool descends = !contents->has_checkpoint() && !contents->folders.empty() && depth < kDeepestFolder;
    const bool names_one = ggufs.size() == 1 && !contents->has_safetensors();
    // A folder that holds nothing of a model is listed too, so that opening it says what it lacks.
    if (contents->has_safetensors() || (ggufs.empty() && !descends)) add(folder, id, origin);
    for (const std::string& name : ggufs) add(folder / name, names_one ? id : formatted("{}/{}", id, name), origin);
    if (!descends) return;
    for (const std::string& name : contents->folders) {
      search_folder(folder / name, formatted("{}/{}", id, name), origin, depth + 1);
    }
  }

  void add_cached(const CachedModel& model) {
    if (!model.complete) {
      const std::string unfinished =
          formatted("its weights are not all here; `lanefold pull {}` fetches the rest", model.id);
      return add({.id = model.id,
                  .origin = Origin::hub,
                  .problem = model.problem.empty() ? unfinished : model.problem,
                  .size_bytes = model.bytes});
    }
    if (model.ggufs.empty() || has_safetensors_model(model.folder)) add(model.folder, model.id, Origin::hub);
    const std::vector<std::string> all(model.ggufs.begin(), model.ggufs.end());
    for (const fs::path& gguf : model.ggufs) add(gguf, formatted("{}:{}", model.id, tag_of(gguf, all)), Origin::hub);
  }

  void add(const fs::path& path, const std::string& id, Origin origin) {
    if (may_be_wanted(id)) add(found_at(path, id, origin));
  }

  void add(FoundModel model) {
    const std::string first = model.id;
    for (int copy = 2; !ids_.insert(model.id).second; ++copy) model.id = formatted("{}~{}", first, copy);
    search_.models.push_back(std::move(model));
  }

  bool may_be_wanted(const std::string& id) const { return wanted_.empty() || wanted_.starts_with(id); }

  std::string_view wanted_;
  Search search_;
  std::set<std::string> ids_;
};

}  // namespace

std::string_view name_of(Origin origin) {
  switch (origin) {
    case Origin::given: return "given";
    case Origin::hub: return "hub";
    case Origin::folder: return "folder";
    case Origin::lmstudio: return "lmstudio";
  }
  __builtin_unreachable();
}

Search search_models(std::span<const fs::path> folders, std::string_view wanted) {
  Searcher searcher(wanted);
  searcher.search_hub();
  for (const fs::path& folder : folders) searcher.search_root(folder, Origin::folder);
  if (const char* home = std::getenv("HOME")) {
    for (const char* place : {".lmstudio/models", ".cache/lm-studio/models"}) {
      std::error_code absent;
      if (fs::is_directory(fs::path(home) / place, absent))
        searcher.search_root(fs::path(home) / place, Origin::lmstudio);
    }
  }
  return std::move(searcher).finish();
}

FoundModel found_at(fs::path path, std::string id, Origin origin) {
  FoundModel model{.id = std::move(id), .origin = origin, .path = std::move(path)};
  std::vector<std::string> files = gguf_parts(model.path.string());
  if (const Result<Contents> contents = contents_of(model.path)) {
    files.clear();
    for (const std::string& name : contents->files) files.push_back(model.path / name);
  }
  std::string facts;
  for (const std::string& file : files) {
    struct stat status{};
    if (stat(file.c_str(), &status) != 0) continue;
    model.size_bytes += status.st_size;
    facts += formatted("{} {} {}.{}\n", file, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  }
  model.stamp = std::hash<std::string>()(facts);
  return model;
}

}  // namespace lanefold::server
