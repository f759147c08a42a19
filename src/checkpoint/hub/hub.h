#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

// Models by name, kept in the Hugging Face cache that other tools share. The settings are the HF_* variables.
namespace lanefold {

enum class Need { everything, all_but_weights };

/// Where `model` is: itself if it is a path that exists, or else that hub id's snapshot, or for `owner/name:TAG` its
/// GGUF file, downloaded if it is not in the cache. A cached model does not touch the network. Progress goes to stderr.
Result<std::filesystem::path> resolve_model(std::string_view model, Need need);

struct CachedModel {
  std::string id;
  std::string revision;          // the commit that `main` names; empty if there is none yet
  std::filesystem::path folder;  // that commit's snapshot; empty likewise
  uint64_t bytes = 0;            // on disk, over all revisions and partial downloads
  bool complete = false;         // whether that snapshot has its config and all its weights, or there is a GGUF
  std::vector<std::filesystem::path> ggufs;  // the whole GGUF models, each by its first part
  std::string problem;                       // why its folder cannot be read, if it cannot
};

/// Takes the file that is arriving, and the bytes of all the weights that are here and that there will be.
using PullProgress = std::function<void(std::string_view file, uint64_t done, uint64_t total)>;

struct PullControls {
  PullProgress report;
  std::stop_token stop;  // what has arrived is kept for the next pull
};

/// The `owner/name` of `owner/name[:TAG]`. Anything else is refused.
Result<std::string> hub_id_in(std::string_view model);

/// Brings the hub id's newest revision into the cache. With a tag, `folder` is the GGUF file.
Result<CachedModel> pull_model(std::string_view model, const PullControls& controls = {});

/// Every model in the cache, by id, including those that other tools put there. With `only`, that one if it is there.
Result<std::vector<CachedModel>> list_models(std::string_view only = {});

/// Whether a snapshot has its config and all its safetensors weights.
bool has_safetensors_model(const std::filesystem::path& snapshot);

/// Deletes every revision of a model, and gives what was deleted.
Result<CachedModel> remove_model(std::string_view id);

/// Deletes one of a CachedModel's `ggufs`, with all its parts.
Status remove_gguf(const std::filesystem::path& first_part);

}  // namespace lanefold
