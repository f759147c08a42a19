#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "checkpoint/hub/listing.h"

// The Hugging Face cache on disk. These functions may throw std::filesystem_error, which hub.cpp turns into an Error.
//
//   models--OWNER--NAME/blobs/HASH               a file's bytes; HASH.incomplete while they arrive
//                       snapshots/COMMIT/FILE    a link to the blob
//                       refs/main                the commit in use
//                       .no_exist/COMMIT/FILE    marks a file that the commit does not have
//                       trees/COMMIT.json        all of the commit's files, as some versions of huggingface_hub write
//   .locks/models--OWNER--NAME/HASH.lock         held while the blob is written
namespace lanefold::hub {

/// An open file, closed with this object. Closing it also releases any lock on it.
class OpenFile {
 public:
  /// Opens for writing, making the file and its folder if they are absent.
  explicit OpenFile(std::filesystem::path path);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  bool try_lock() const;
  void lock() const;
  Status write_at(uint64_t offset, std::string_view bytes) const;

  /// Flushes to the disk and renames, so that not even a power cut leaves part of a file under the final name.
  void publish_as(const std::filesystem::path& final_path) const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

/// One model's part of the cache, which need not exist yet.
class ModelCache {
 public:
  /// The hub ignores letter case in ids, so a cached model answers to any.
  ModelCache(const std::filesystem::path& cache, std::string_view id);
  static std::vector<std::string> ids_in(const std::filesystem::path& cache);

  const std::string& id() const { return id_; }
  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(std::string_view commit) const { return folder_ / "snapshots" / commit; }
  std::filesystem::path blob(const RemoteFile& file) const { return folder_ / "blobs" / file.hash; }
  std::filesystem::path lock_file(const RemoteFile& file) const { return locks_ / (file.hash + ".lock"); }

  /// Empty if there is none.
  std::string main_commit() const;
  Status set_main_commit(std::string_view commit) const;

  void link(std::string_view commit, const RemoteFile& file) const;
  void mark_absent(std::string_view commit, std::string_view name) const;

  /// Whether the cache records that the commit has no such file.
  bool known_absent(std::string_view commit, std::string_view name) const;

  uint64_t bytes() const;
  Status remove() const;

 private:
  std::string id_;
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

/// The size of a file, through any link; nothing if it is not there.
std::optional<uint64_t> size_on_disk(const std::filesystem::path& path);

}  // namespace lanefold::hub
