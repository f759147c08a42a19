#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

namespace lanefold {

/// A whole file, mapped read-only for as long as this lives.
class MappedFile {
 public:
  static Result<MappedFile> open(const std::filesystem::path& path);

  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  MappedFile& operator=(MappedFile&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()}; }

 private:
  explicit MappedFile(std::span<const std::byte> bytes) : bytes_(bytes) {}

  std::span<const std::byte> bytes_;
};

/// Takes part of a MappedFile out of this process's resident memory. It stays readable.
void release_mapped_pages(std::span<const std::byte> bytes);

/// Reads a file or a pipe of at most `max_bytes`, leaving out a UTF-8 byte-order mark.
Result<std::string> read_text_file(const std::filesystem::path& path, size_t max_bytes);

/// Likewise. Opening /dev/stdin instead would fail on a socket, which is what some programs pipe with.
Result<std::string> read_standard_input(size_t max_bytes);

/// Refuses the small text that Git leaves in place of a large file when Git LFS has not fetched it.
Status refuse_lfs_pointer(const std::filesystem::path& path, std::string_view contents);

}  // namespace lanefold
