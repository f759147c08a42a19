#pragma once

#include <filesystem>
#include <string>

#include "engine/speculation/policy.h"
#include "hardware/device.h"
#include "ops/program.h"

namespace lanefold {

/// LANEFOLD_CACHE_DIR, or else the user's folder for caches. Empty if there is none.
std::filesystem::path cache_folder();

/// Tells models apart by the name, shape, format and first row of each matrix.
std::string fingerprint_of(const Program& program);

/// Keeps what the policy has learnt of one target with one drafter on one kind of device.
class HintFile {
 public:
  static constexpr int kVersion = 1;

  /// `target` and `drafter` are fingerprints.
  HintFile(const std::filesystem::path& folder, std::string_view target, std::string_view drafter,
           const Device& device);

  /// A file that is missing, damaged or of another version or key tells nothing.
  Experience read() const;
  /// Another program sees the old file or the new one, never a part.
  Status write(const Experience& experience) const;

 private:
  std::string key_;  // a JSON object
  std::filesystem::path path_;
};

}  // namespace lanefold
