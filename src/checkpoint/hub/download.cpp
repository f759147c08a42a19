#include "checkpoint/hub/download.h"

#include <openssl/evp.h>

#include <array>
#include <fstream>
#include <thread>

#include "base/log.h"
#include "base/sizes.h"
#include "checkpoint/hub/progress.h"

namespace lanefold::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kLockPause{50};

/// Takes the bytes of one file that have come so far.
using Arrived = std::function<void(uint64_t bytes)>;

/// The hash by which the hub knows a file, taken as its bytes arrive.
class Digest {
 public:
  explicit Digest(const RemoteFile& file) {
    const bool in_git = file.hash.size() == kSha1Digits;
    EVP_DigestInit_ex(state_.get(), in_git ? EVP_sha1() : EVP_sha256(), nullptr);
    if (in_git) add(formatted("blob {}", file.size) + '\0');
  }

  void add(std::string_view bytes) { EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size()); }

  void add_file(const fs::path& path) {
    std::ifstream stream(path, std::ios::binary);
    std::array<char, 1 << 16> block{};
    while (stream.read(block.data(), block.size()).gcount() > 0) add({block.data(), size_t(stream.gcount())});
  }

  std::string finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
    unsigned size = 0;
    EVP_DigestFinal_ex(state_.get(), bytes.data(), &size);
    std::string hex;
    for (const unsigned char byte : std::span(bytes).first(size)) hex += formatted("{:02x}", byte);
    return hex;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

fs::path partial_blob(const ModelCache& cache, const RemoteFile& file) { return cache.blob(file) += ".incomplete"; }

bool is_whole(const fs::path& path, const RemoteFile& file) { return size_on_disk(path) == file.size; }

uint64_t bytes_to_fetch(const ModelCache& cache, std::string_view commit, const RemoteFile& file) {
  if (is_whole(cache.snapshot(commit) / file.name, file) || is_whole(cache.blob(file), file)) return 0;
  return file.size - std::min(file.size, size_on_disk(partial_blob(cache, file)).value_or(0));
}

/// Whether the partial blob, continued to its end, had the right hash. It is gone afterwards either way.
Result<bool> finish_blob(Client& client, const ModelCache& cache, std::string_view commit, const RemoteFile& file,
                         const Arrived& arrived) {
  const fs::path path = partial_blob(cache, file);
  const OpenFile partial(path);
  const uint64_t kept = std::min<uint64_t>(fs::file_size(path), file.size);
  if (kept > 0) log_note(formatted("resuming {} after {}", file.name, in_binary_units(kept)));
  Digest digest(file);
  digest.add_file(path);

  std::optional<Progress> progress;  // shown from the first byte on, so that a refusal stands alone
  TRY(client.read_file(commit, file, kept, [&](uint64_t offset, std::string_view piece) {
    if (offset == 0) digest = Digest(file);
    digest.add(piece);
    if (!progress) progress.emplace(file.name, offset, file.size);
    progress->update(offset + piece.size());
    arrived(offset + piece.size());
    return partial.write_at(offset, piece);
  }));
  if (digest.finish() != file.hash || !is_whole(path, file)) {
    fs::remove(path);
    return false;
  }
  partial.publish_as(cache.blob(file));
  return true;
}

Status download_blob(Client& client, const ModelCache& cache, std::string_view commit, const RemoteFile& file,
                     const Arrived& arrived) {
  const bool resumed = size_on_disk(partial_blob(cache, file)) > 0;
  if (TRY(finish_blob(client, cache, commit, file, arrived))) return {};
  if (resumed) {
    log_warning(formatted("the part of {} kept from before was damaged; starting it again", file.name));
    return download_blob(client, cache, commit, file, arrived);
  }
  return fail(ErrorKind::system, "{} arrived with the wrong hash and was discarded; try again, and check any proxy",
              file.name);
}

Status download_file(Client& client, const ModelCache& cache, std::string_view commit, const RemoteFile& file,
                     const Arrived& arrived) {
  const fs::path place = cache.snapshot(commit) / file.name;
  if (is_whole(place, file)) return {};
  const OpenFile lock(cache.lock_file(file));
  if (!lock.try_lock()) log_note(formatted("waiting for another process that is downloading {}", file.name));
  while (!lock.try_lock()) {
    TRY(check_wanted(client.settings().stop));
    std::this_thread::sleep_for(kLockPause);
  }
  if (!is_whole(cache.blob(file), file)) TRY(download_blob(client, cache, commit, file, arrived));
  if (!is_whole(place, file)) cache.link(commit, file);
  return {};
}

Status check_room(const ModelCache& cache, uint64_t bytes) {
  fs::path folder = fs::absolute(cache.folder());
  while (!fs::exists(folder)) folder = folder.parent_path();
  const fs::space_info space = fs::space(folder);
  if (space.capacity == 0 || bytes <= space.available) return {};  // some network file systems report nothing
  return fail(ErrorKind::system, "{} needs {} more, and {} has {} free; make room, or set HF_HUB_CACHE to another disk",
              cache.id(), in_binary_units(bytes), folder.string(), in_binary_units(space.available));
}

}  // namespace

Status download(Client& client, const ModelCache& cache, std::string_view commit, std::span<const RemoteFile> files,
                const PullProgress& report) {
  uint64_t bytes = 0;
  uint64_t total = 0;
  for (const RemoteFile& file : files) {
    TRY(check_file(file));
    total += file.size;
    if (__builtin_add_overflow(bytes, bytes_to_fetch(cache, commit, file), &bytes)) bytes = UINT64_MAX;
  }
  TRY(check_room(cache, bytes));
  if (bytes > 0) log_note(formatted("downloading {} of {}", in_binary_units(bytes), cache.id()));
  uint64_t done = 0;
  for (const RemoteFile& file : files) {
    const Arrived arrived = [&](uint64_t of_file) {
      if (report) report(file.name, done + of_file, total);
    };
    TRY(download_file(client, cache, commit, file, arrived));
    arrived(file.size);
    done += file.size;
  }
  return {};
}

}  // namespace lanefold::hub
