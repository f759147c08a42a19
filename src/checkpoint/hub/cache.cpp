#include "checkpoint/hub/cache.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/log.h"

namespace lanefold::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "models--";

[[noreturn]] void throw_errno(const fs::path& path) {
  throw fs::filesystem_error("", path, std::error_code(errno, std::generic_category()));
}

std::string replace_first(std::string text, std::string_view old_part, std::string_view new_part) {
  const size_t place = text.find(old_part);
  return place == std::string::npos ? text : text.replace(place, old_part.size(), new_part);
}

std::string folder_name(const std::string& id) { return std::string(kFolderPrefix) + replace_first(id, "/", "--"); }

std::string cached_spelling(const fs::path& cache, const std::string& id) {
  if (fs::exists(cache / folder_name(id))) return id;
  for (std::string& cached : ModelCache::ids_in(cache)) {
    if (strcasecmp(cached.c_str(), id.c_str()) == 0) return std::move(cached);
  }
  return id;
}

/// No entries if the folder is not there.
fs::directory_iterator entries_of(const fs::path& folder) {
  return fs::exists(folder) ? fs::directory_iterator(folder) : fs::directory_iterator();
}

}  // namespace

OpenFile::OpenFile(fs::path path) : path_(std::move(path)) {
  fs::create_directories(path_.parent_path());
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (descriptor_ < 0) throw_errno(path_);
}

OpenFile::~OpenFile() { close(descriptor_); }

// Some network file systems have no locks. Two writers there put the same bytes at the same offsets.
bool OpenFile::try_lock() const { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

void OpenFile::lock() const {
  if (TEMP_FAILURE_RETRY(flock(descriptor_, LOCK_EX)) != 0) throw_errno(path_);
}

Status OpenFile::write_at(uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0) {
      return fail(ErrorKind::system, "cannot write {}: {}", path_.string(), std::generic_category().message(errno));
    }
    bytes.remove_prefix(written);
    offset += written;
  }
  return {};
}

void OpenFile::publish_as(const fs::path& final_path) const {
  if (fdatasync(descriptor_) != 0) throw_errno(path_);
  fs::create_directories(final_path.parent_path());
  fs::rename(path_, final_path);
}

ModelCache::ModelCache(const fs::path& cache, std::string_view id)
    : id_(cached_spelling(cache, std::string(id))),
      folder_(cache / folder_name(id_)),
      locks_(cache / ".locks" / folder_name(id_)) {}

std::vector<std::string> ModelCache::ids_in(const fs::path& cache) {
  std::vector<std::string> ids;
  for (const fs::directory_entry& entry : entries_of(cache)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kFolderPrefix) || !entry.is_directory()) continue;
    std::string id = replace_first(name.substr(kFolderPrefix.size()), "--", "/");
    if (is_model_id(id)) ids.push_back(std::move(id));
  }
  std::ranges::sort(ids);
  return ids;
}

std::string ModelCache::main_commit() const {
  const std::string commit = read_text_file(folder_ / "refs/main", 2 * kSha1Digits).value_or("").substr(0, kSha1Digits);
  return is_commit(commit) ? commit : "";
}

Status ModelCache::set_main_commit(std::string_view commit) const {
  if (main_commit() == commit) return {};
  const OpenFile lock(locks_ / "main.lock");
  if (!lock.try_lock()) lock.lock();
  const OpenFile draft(folder_ / "main.incomplete");  // outside refs/, where other tools take every file for a branch
  TRY(draft.write_at(0, commit));
  draft.publish_as(folder_ / "refs/main");
  return {};
}

void ModelCache::link(std::string_view commit, const RemoteFile& file) const {
  const fs::path place = snapshot(commit) / file.name;
  fs::create_directories(place.parent_path());
  fs::remove(place);
  fs::create_symlink(blob(file).lexically_relative(place.parent_path()), place);
}

void ModelCache::mark_absent(std::string_view commit, std::string_view name) const {
  if (!known_absent(commit, name)) const OpenFile mark(folder_ / ".no_exist" / commit / name);
}

bool ModelCache::known_absent(std::string_view commit, std::string_view name) const {
  if (fs::exists(folder_ / ".no_exist" / commit / name)) return true;
  const Result<Json> tree = read_json_file(folder_ / "trees" / formatted("{}.json", commit));
  return tree && tree->contains("files") && tree->at("files").contains("config.json") &&
         !tree->at("files").contains(name);
}

uint64_t ModelCache::bytes() const {
  uint64_t total = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder_)) {
    const bool is_blob = entry.path().parent_path().filename() == "blobs";
    if (is_blob || !entry.is_symlink()) total += size_on_disk(entry).value_or(0);
  }
  return total;
}

Status ModelCache::remove() const {
  for (const fs::directory_entry& lock : entries_of(locks_)) {
    if (!OpenFile(lock).try_lock()) {
      return fail(ErrorKind::system, "another process is downloading {}; stop it or let it finish first", id_);
    }
  }
  if (std::ranges::any_of(entries_of(folder_ / "blobs"), [](const auto& blob) { return blob.is_symlink(); })) {
    log_note(formatted("{} has files in huggingface_hub's store for all models; `hf cache prune` frees those", id_));
  }
  fs::remove_all(folder_);
  return {};
}

std::optional<uint64_t> size_on_disk(const fs::path& path) {
  std::error_code problem;
  const uint64_t size = fs::file_size(path, problem);
  return problem ? std::nullopt : std::optional(size);
}

}  // namespace lanefold::hub
