#include "checkpoint/hub/hub.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "checkpoint/gguf/names.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/gguf_choice.h"

namespace lanefold {
namespace {

namespace fs = std::filesystem;
using hub::Client;
using hub::Listing;
using hub::ModelCache;
using hub::RemoteFile;

constexpr std::string_view kConfig = "config.json";
constexpr std::string_view kWeights = "model.safetensors";
constexpr std::string_view kIndex = "model.safetensors.index.json";
constexpr std::string_view kTemplateFolder = "additional_chat_templates/";
constexpr auto kSmallFiles = std::to_array<std::string_view>(
    {kConfig, "generation_config.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
     "chat_template.jinja", "chat_template.json", "tokenizer.json"});

Result<std::set<std::string>> shard_names(const fs::path& snapshot) {
  return hub::parse_shard_names(TRY(read_json_file(snapshot / kIndex)));
}

/// Whether the snapshot has all that loading cannot do without.
bool has_essentials(const fs::path& snapshot, Need need) {
  const auto has = [&](std::string_view name) { return fs::exists(snapshot / name); };
  if (need == Need::all_but_weights) return has("tokenizer.json");
  if (!has(kConfig)) return false;
  if (has(kWeights)) return true;
  const Result<std::set<std::string>> shards = shard_names(snapshot);
  return shards && std::ranges::all_of(*shards, has);
}

/// A small file that the commit may have and its snapshot lacks, as when another tool fetched only what it needed.
std::optional<std::string_view> unaccounted_file(const ModelCache& cache, std::string_view commit) {
  for (const std::string_view name : kSmallFiles) {
    if (!fs::exists(cache.snapshot(commit) / name) && !cache.known_absent(commit, name)) return name;
  }
  return std::nullopt;
}

bool is_complete(const ModelCache& cache, std::string_view commit, Need need) {
  if (commit.empty() || unaccounted_file(cache, commit)) return false;
  return need == Need::all_but_weights || has_essentials(cache.snapshot(commit), need);
}

Status check_loadable(std::string_view id, const Listing& listing, Need need) {
  const bool has_weights = listing.contains(kWeights) || listing.contains(kIndex);
  if (listing.contains(kConfig) && has_weights) return {};
  if (need == Need::all_but_weights && (listing.contains(kConfig) || listing.contains("tokenizer.json"))) return {};
  if (const std::vector<std::string> ggufs = hub::ggufs_in(listing); !ggufs.empty()) {
    return fail(ErrorKind::unsupported,
                "{} has its weights as GGUF; add the end of a file's name, as in {}:Q4_K_M, from {}", id, id,
                some_names(ggufs));
  }
  return fail(ErrorKind::unsupported,
              "{} has no {}; choose a model in the transformers layout with safetensors weights", id,
              has_weights ? kConfig : kWeights);
}

std::vector<RemoteFile> small_files(const Listing& listing, Need need) {
  const bool wants_index = need == Need::everything && !listing.contains(kWeights);
  std::vector<RemoteFile> files;
  for (const auto& [name, file] : listing) {
    const bool is_template = name.starts_with(kTemplateFolder) && name.ends_with(".jinja");
    if (std::ranges::count(kSmallFiles, name) > 0 || is_template || (wants_index && name == kIndex)) {
      files.push_back(file);
    }
  }
  return files;
}

Result<std::vector<RemoteFile>> weight_files(const Listing& listing, const fs::path& snapshot) {
  if (const auto single = listing.find(kWeights); single != listing.end()) return std::vector{single->second};
  std::vector<RemoteFile> files;
  for (const std::string& name : TRY(shard_names(snapshot))) {
    if (!listing.contains(name)) return fail(ErrorKind::bad_input, "{} names {}, which the hub lacks", kIndex, name);
    files.push_back(listing.at(name));
  }
  return files;
}

Status refuse_offline(const ModelCache& cache) {
  if (!hub::offline()) return {};
  return fail(ErrorKind::not_found, "{} needs a download, and HF_HUB_OFFLINE is set; unset it, or give a folder",
              cache.id());
}

/// From the newest commit. Unless `update`, an older `main` stays, so that the files of its snapshot stay in use.
Result<fs::path> fetch_gguf(const ModelCache& cache, std::string_view tag, bool update,
                            const PullControls& controls = {}) {
  TRY(refuse_offline(cache));
  Client client(TRY(hub::network_settings(controls.stop)), cache.id());
  const std::string commit = TRY(client.newest_commit());
  const std::vector<RemoteFile> parts = TRY(hub::choose_gguf(cache.id(), TRY(client.files_at(commit)), tag));
  TRY(download(client, cache, commit, parts, controls.report));
  if (update || cache.main_commit().empty()) TRY(cache.set_main_commit(commit));
  return cache.snapshot(commit) / parts.front().name;
}

/// Completes the snapshot of `commit`, or of the newest commit if that is empty. `main` moves last, so an update that
/// is cut short leaves the old revision in use.
Result<fs::path> fetch(const ModelCache& cache, std::string commit, Need need, const PullControls& controls = {}) {
  TRY(refuse_offline(cache));
  Client client(TRY(hub::network_settings(controls.stop)), cache.id());
  if (commit.empty()) commit = TRY(client.newest_commit());
  const Listing listing = TRY(client.files_at(commit));
  TRY(check_loadable(cache.id(), listing, need));

  // Small files go first: the index names the shards, and a gated model is refused before any weights are begun.
  fs::path snapshot = cache.snapshot(commit);
  TRY(download(client, cache, commit, small_files(listing, need)));
  if (need == Need::everything) {
    TRY(download(client, cache, commit, TRY(weight_files(listing, snapshot)), controls.report));
  }
  for (const std::string_view name : kSmallFiles) {
    if (!listing.contains(name)) cache.mark_absent(commit, name);
  }
  TRY(cache.set_main_commit(commit));
  return snapshot;
}

Result<fs::path> cached_or_fetched(const ModelCache& cache, Need need) {
  const std::string commit = cache.main_commit();
  if (commit.empty()) return fetch(cache, "", need);
  fs::path snapshot = cache.snapshot(commit);
  if (is_complete(cache, commit, need)) return snapshot;
  if (!has_essentials(snapshot, need)) return fetch(cache, "", need);

  // The weights that are here stay in use: only `pull` replaces them with a newer revision's.
  if (const Result<fs::path> fetched = fetch(cache, commit, need); !fetched) {
    log_warning(formatted("going on without {}, which the cached model may be missing: {}",
                          unaccounted_file(cache, commit).value_or("a file"), fetched.error().message));
  }
  return snapshot;
}

CachedModel describe(const ModelCache& cache) {
  const std::string commit = cache.main_commit();
  const std::vector<fs::path> ggufs = hub::cached_ggufs(cache);
  return {.id = cache.id(),
          .revision = commit,
          .folder = commit.empty() ? fs::path() : cache.snapshot(commit),
          .bytes = cache.bytes(),
          .complete = !ggufs.empty() || (!commit.empty() && has_essentials(cache.snapshot(commit), Need::everything)),
          .ggufs = ggufs};
}

Result<ModelCache> cache_of(std::string_view id) {
  const std::string checked = TRY(hub_id_in(id));
  return ModelCache(TRY(hub::cache_folder()), checked);
}

/// The id and the tag of `owner/name:TAG`. Without a colon the tag is empty.
Result<std::pair<std::string_view, std::string_view>> split_tag(std::string_view model) {
  const size_t colon = model.find(':');
  if (colon == std::string_view::npos || model.find("://") == colon) return std::pair(model, std::string_view());
  if (colon + 1 < model.size()) return std::pair(model.substr(0, colon), model.substr(colon + 1));
  return fail(ErrorKind::bad_input, "'{}' ends in a colon; add a GGUF's type, such as Q4_K_M, or leave it out", model);
}

/// Runs `work`, turning what std::filesystem throws into an Error.
template <class Work>
auto with_files(Work work) -> decltype(work()) {
  try {
    return work();
  } catch (const fs::filesystem_error& error) {
    const fs::path& path = error.path2().empty() ? error.path1() : error.path2();
    return fail(ErrorKind::system, "cannot use {}: {}; mend that, or set HF_HUB_CACHE to another folder", path.string(),
                error.code().message());
  }
}

}  // namespace

Result<fs::path> resolve_model(std::string_view model, Need need) {
  std::error_code problem;
  if (fs::exists(model, problem)) return fs::path(model);
  if (model.ends_with(".gguf") && model.find(':') == std::string_view::npos)
    return fail(ErrorKind::not_found, "there is no file '{}'; check its path", model);
  const size_t colon = model.find(':');
  if (!hub::is_model_id(model.substr(0, colon)) || model.find("://") != std::string_view::npos) {
    if (problem) return fail(ErrorKind::system, "cannot read {}: {}", model, problem.message());
    return fail(ErrorKind::not_found,
                "there is no folder '{}'; give a model's folder, a GGUF file, or a hub id as owner/name", model);
  }
  return with_files([&]() -> Result<fs::path> {
    const auto [id, tag] = TRY(split_tag(model));
    const ModelCache cache = TRY(cache_of(id));
    if (tag.empty()) return cached_or_fetched(cache, need);
    const std::vector<fs::path> cached = hub::cached_ggufs(cache, tag);
    return cached.size() == 1 ? cached.front() : fetch_gguf(cache, tag, /*update=*/false);
  });
}

Result<std::string> hub_id_in(std::string_view model) {
  const std::string_view id = TRY(split_tag(model)).first;
  if (hub::is_model_id(id)) return std::string(id);
  return fail(ErrorKind::bad_input, "'{:.200}' is not a hub id; write one as owner/name", id);
}

Result<CachedModel> pull_model(std::string_view model, const PullControls& controls) {
  return with_files([&]() -> Result<CachedModel> {
    const auto [id, tag] = TRY(split_tag(model));
    const ModelCache cache = TRY(cache_of(id));
    const fs::path path = TRY(tag.empty() ? fetch(cache, "", Need::everything, controls)
                                          : fetch_gguf(cache, tag, /*update=*/true, controls));
    CachedModel pulled = describe(cache);
    pulled.folder = path;
    return pulled;
  });
}

Result<std::vector<CachedModel>> list_models(std::string_view only) {
  return with_files([&]() -> Result<std::vector<CachedModel>> {
    const fs::path cache = TRY(hub::cache_folder());
    std::vector<CachedModel> models;
    for (const std::string& id : ModelCache::ids_in(cache)) {
      if (!only.empty() && id != only) continue;
      const auto model = with_files([&]() -> Result<CachedModel> { return describe(ModelCache(cache, id)); });
      models.push_back(model ? *model : CachedModel{.id = id, .problem = model.error().message});
    }
    return models;
  });
}

bool has_safetensors_model(const fs::path& snapshot) {
  const auto check = [&]() -> Result<bool> { return !snapshot.empty() && has_essentials(snapshot, Need::everything); };
  return with_files(check).value_or(false);
}

Result<CachedModel> remove_model(std::string_view id) {
  return with_files([&]() -> Result<CachedModel> {
    if (const auto [whole, tag] = TRY(split_tag(id)); !tag.empty()) {
      return fail(ErrorKind::bad_input, "rm deletes all of a model's files, not only {}; to do that, give {}", tag,
                  whole);
    }
    const ModelCache cache = TRY(cache_of(id));
    if (!fs::exists(cache.folder())) {
      return fail(ErrorKind::not_found, "{} is not in the cache; `lanefold list` shows what is", id);
    }
    CachedModel model = describe(cache);
    TRY(cache.remove());
    return model;
  });
}

Status remove_gguf(const fs::path& first_part) {
  return with_files([&]() -> Status {
    const fs::path cache = fs::canonical(TRY(hub::cache_folder()));
    for (const fs::path part : gguf_parts(first_part.string())) {
      // A link that leads out of the model's own blobs leads to a file that is not ours to delete.
      const fs::path blob = fs::canonical(part);
      if (blob.parent_path().filename() == "blobs" && blob.parent_path().parent_path().parent_path() == cache)
        fs::remove(blob);
      fs::remove(part);
    }
    return {};
  });
}

}  // namespace lanefold
