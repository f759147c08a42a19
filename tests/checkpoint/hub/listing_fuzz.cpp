#include <cstdlib>
#include <nlohmann/json.hpp>

#include "checkpoint/hub/listing.h"

namespace {

void require_inside(const std::filesystem::path& name) {
  if (name.empty() || name.is_absolute() || name.lexically_normal() != name || *name.begin() == "..") std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace lanefold::hub;
  const std::string_view text(reinterpret_cast<const char*>(bytes), size);
  if (is_model_id(text)) require_inside(text);
  const auto json = lanefold::parse_json(text);
  if (!json) return 0;
  if (const auto commit = parse_commit(*json)) require_inside(*commit);
  if (const auto shards = parse_shard_names(*json)) {
    for (const std::string& name : *shards) require_inside(name);
  }
  Listing listing;
  if (!parse_tree_page(*json, listing)) return 0;
  for (const auto& [name, file] : listing) {
    if (check_file(file)) require_inside(std::filesystem::path(file.name) / file.hash);
  }
  return 0;
}
