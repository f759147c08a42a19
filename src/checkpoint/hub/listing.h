#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/result.h"

// Reads what the hub says of a model. Ids, names and hashes all become paths and URLs, so each is checked here.
namespace lanefold::hub {

struct RemoteFile {
  std::string name;
  uint64_t size = 0;
  std::string hash;  // in hex: SHA-256 for a large file, and Git's SHA-1 for a small one
};

using Listing = std::map<std::string, RemoteFile, std::less<>>;

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;

/// `owner/name`, or one of the old names without an owner.
bool is_model_id(std::string_view text);

bool is_commit(std::string_view text);

/// Refuses a file whose name or hash could lead out of the model's folder.
Status check_file(const RemoteFile& file);

/// From the answer to /api/models/ID/revision/main.
Result<std::string> parse_commit(const Json& revision);

/// Adds the files on one page of /api/models/ID/tree/COMMIT.
Status parse_tree_page(const Json& page, Listing& listing);

/// The files that model.safetensors.index.json names.
Result<std::set<std::string>> parse_shard_names(const Json& index);

}  // namespace lanefold::hub
