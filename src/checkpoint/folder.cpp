#include "checkpoint/folder.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <set>

namespace lanefold {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSingleFile = "model.safetensors";
constexpr std::string_view kIndexFile = "model.safetensors.index.json";

fs::file_type type_of(const fs::path& path) {
  std::error_code ignored;  // the type then says not_found, or none
  return fs::status(path, ignored).type();
}

bool is_file(const fs::path& path) { return type_of(path) == fs::file_type::regular; }

bool has_extension(const fs::path& path, std::string_view extension) {
  return std::ranges::equal(path.extension().string(), extension,
                            [](unsigned char written, char wanted) { return std::tolower(written) == wanted; });
}

bool holds_file_with(const fs::path& folder, std::string_view extension) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator(); entry.increment(error)) {
    if (has_extension(entry->path(), extension)) return true;
  }
  return false;
}

/// Says what the folder has instead.
Failure refuse_absent_weights(const fs::path& folder) {
  if (holds_file_with(folder, ".safetensors")) {
    return fail(ErrorKind::not_found, "{} has safetensors files, but neither {} nor {}; download the whole model",
                folder.string(), kSingleFile, kIndexFile);
  }
  if (holds_file_with(folder, ".bin") || holds_file_with(folder, ".pth")) {
    return fail(ErrorKind::unsupported,
                "{} has its weights only as PyTorch pickles (.bin or .pth), which lanefold does not read; convert them "
                "to safetensors with transformers' save_pretrained",
                folder.string());
  }
  return fail(ErrorKind::not_found, "{} has neither {} nor {}; download the model's weights", folder.string(),
              kSingleFile, kIndexFile);
}

/// The test is of the name and not of where it leads, since the files of a hub snapshot are links out of it.
bool is_plain_name(std::string_view name) {
  constexpr std::string_view kForbidden("/\\\0", 3);
  return !name.empty() && name != "." && name != ".." && name.find_first_of(kForbidden) == std::string_view::npos;
}

/// Each tensor's shard.
Result<std::map<std::string, std::string>> read_index(const fs::path& path) {
  const Json index = TRY(read_json_file(path));
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object()) {
    return fail(ErrorKind::bad_input, "{} has no weight_map object; download it again", path.string());
  }
  std::map<std::string, std::string> shards;
  for (const auto& [tensor, shard] : map->get_ref<const Json::object_t&>()) {
    if (!shard.is_string() || !is_plain_name(shard.get_ref<const std::string&>())) {
      return fail(ErrorKind::bad_input, "{} names the shard {:.200}, but a shard must be a file in the same folder",
                  path.string(), shard.dump());
    }
    shards.emplace(tensor, shard.get<std::string>());
  }
  return shards;
}

Result<Tensors> map_shards(const fs::path& folder) {
  const std::map<std::string, std::string> index = TRY(read_index(folder / kIndexFile));
  std::set<std::string> shards;
  for (const auto& [tensor, shard] : index) shards.insert(shard);

  Tensors all;
  for (const std::string& shard : shards) {
    const fs::path path = folder / shard;
    if (!is_file(path)) {
      return fail(ErrorKind::not_found, "{} is missing, though {} names it; download it", path.string(), kIndexFile);
    }
    TRY(merge_shard(TRY(map_safetensors(path)), path.string(), all));
  }
  for (const auto& [tensor, shard] : index) {
    if (all.contains(tensor)) continue;
    return fail(ErrorKind::bad_input, "{} lacks {:.200}, though {} puts it there; download the model again",
                (folder / shard).string(), tensor, kIndexFile);
  }
  return all;
}

}  // namespace

Result<Config> read_model_config(const fs::path& folder) {
  if (is_file(folder)) {
    return fail(ErrorKind::bad_input, "{} is a file, and not a GGUF; give the model's folder, which holds config.json",
                folder.string());
  }
  if (type_of(folder) == fs::file_type::not_found) {
    return fail(ErrorKind::not_found, "there is no folder {}", folder.string());
  }
  if (type_of(folder / "config.json") == fs::file_type::not_found) {
    return fail(ErrorKind::not_found, "{} has no config.json; give the folder that transformers saved the model in",
                folder.string());
  }
  return Config::read(folder / "config.json");
}

Result<Tensors> map_tensors(const fs::path& folder) {
  if (is_file(folder / kSingleFile)) return map_safetensors(folder / kSingleFile);
  if (is_file(folder / kIndexFile)) return map_shards(folder);
  return refuse_absent_weights(folder);
}

}  // namespace lanefold
