#include "base/file.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/sizes.h"

namespace lanefold {
namespace {

using File = std::unique_ptr<std::FILE, decltype([](std::FILE* file) { std::fclose(file); })>;

Failure cannot_read(const std::filesystem::path& path, int code) {
  return fail(code == ENOENT ? ErrorKind::not_found : ErrorKind::system, "cannot read {}: {}", path.string(),
              std::generic_category().message(code));
}

Result<std::string> read_text(std::FILE* file, const std::filesystem::path& path, size_t max_bytes) {
  std::string text;
  std::array<char, 1 << 16> block{};
  while (std::feof(file) == 0) {
    text.append(block.data(), std::fread(block.data(), 1, block.size(), file));
    if (std::ferror(file) != 0) return cannot_read(path, errno);
    if (text.size() > max_bytes) {
      return fail(ErrorKind::bad_input, "{} is larger than the limit of {}", path.string(), in_binary_units(max_bytes));
    }
  }
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

}  // namespace

Result<MappedFile> MappedFile::open(const std::filesystem::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  struct stat facts{};
  if (!file || fstat(fileno(file.get()), &facts) != 0) return cannot_read(path, errno);
  if (S_ISDIR(facts.st_mode)) return cannot_read(path, EISDIR);
  const auto size = static_cast<size_t>(facts.st_size);
  if (size == 0) return MappedFile({});
  const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
  if (start == MAP_FAILED) return cannot_read(path, errno);
  return MappedFile({static_cast<const std::byte*>(start), size});
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void release_mapped_pages(std::span<const std::byte> bytes) {
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(const_cast<std::byte*>(bytes.data() - lead), bytes.size() + lead, MADV_DONTNEED);
}

Result<std::string> read_text_file(const std::filesystem::path& path, size_t max_bytes) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) return cannot_read(path, errno);
  return read_text(file.get(), path, max_bytes);
}

Result<std::string> read_standard_input(size_t max_bytes) { return read_text(stdin, "standard input", max_bytes); }

Status refuse_lfs_pointer(const std::filesystem::path& path, std::string_view contents) {
  if (!contents.starts_with("version https://git-lfs")) return {};
  return fail(ErrorKind::bad_input, "{} is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder",
              path.string());
}

}  // namespace lanefold
