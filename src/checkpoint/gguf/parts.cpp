#include "checkpoint/gguf/parts.h"

#include "base/file.h"
#include "checkpoint/gguf/names.h"

namespace lanefold {
namespace {

namespace fs = std::filesystem;

/// Ollama's files, for one, have no extension.
bool is_gguf_file(const fs::path& path) {
  if (path.extension() == ".gguf" || path.extension() == ".GGUF") return true;
  const Result<MappedFile> file = MappedFile::open(path);
  return file && file->text().starts_with("GGUF");
}

Result<std::optional<fs::path>> find_in_folder(const fs::path& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator(); entry.increment(error)) {
    if (entry->path().extension() == ".safetensors") return std::nullopt;
    files.push_back(entry->path().filename());
  }
  const std::vector<std::string> models = gguf_models(files);
  if (models.empty()) return std::nullopt;
  if (models.size() == 1) return folder / models.front();
  return fail(ErrorKind::bad_input, "{} holds {} GGUF models; give one of the files {}", folder.string(), models.size(),
              some_names(models));
}

/// llama.cpp writes a count of 0 into a file that it has joined.
Status check_place(const Gguf& part, size_t index, size_t count) {
  const size_t stated_count = std::max(part.metadata.integer("split.count", 0, kMaxGgufParts, 1), 1);
  const size_t stated_index = part.metadata.integer("split.no", 0, kMaxGgufParts, 0);
  TRY(part.metadata.status());
  if (stated_count == count && stated_index == index) return {};
  return fail(
      ErrorKind::bad_input,
      "{} says that it is part {} of {}, and its name does not; name the parts NAME-00001-of-{:05}.gguf and so on",
      part.name, stated_index + 1, stated_count, stated_count);
}

}  // namespace

Result<std::optional<fs::path>> find_gguf(const fs::path& path) {
  std::error_code ignored;  // whoever reads the path next tells of it
  if (fs::is_directory(path, ignored)) return find_in_folder(path);
  if (!fs::is_regular_file(path, ignored) || !is_gguf_file(path)) return std::nullopt;
  return gguf_parts(path.string()).front();
}

Result<Gguf> map_gguf(const fs::path& path) {
  const auto file = std::make_shared<const MappedFile>(TRY(MappedFile::open(path)));
  TRY(refuse_lfs_pointer(path, file->text()));
  return parse_gguf(file->bytes(), path.string(), file);
}

Result<Gguf> map_gguf_parts(const fs::path& first) {
  const std::vector<std::string> names = gguf_parts(first.string());
  Gguf all = TRY(map_gguf(first));
  TRY(check_place(all, 0, names.size()));
  for (size_t i = 1; i < names.size(); ++i) {
    Result<Gguf> part = map_gguf(names[i]);
    if (!part && part.error().kind == ErrorKind::not_found) {
      return fail(ErrorKind::not_found, "{} is missing, and the model has {} parts; download it", names[i],
                  names.size());
    }
    if (!part) return part;
    TRY(check_place(*part, i, names.size()));
    TRY(merge_shard(std::move(part->tensors), names[i], all.tensors));
  }
  return all;
}

}  // namespace lanefold
