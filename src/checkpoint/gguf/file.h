#pragma once

// A GGUF file is a header of typed keys and tensor descriptions, and then the tensors' data at aligned offsets.

#include "checkpoint/config.h"
#include "checkpoint/tensor.h"

namespace lanefold {

constexpr uint64_t kMaxGgufKeys = 4096;
constexpr uint64_t kMaxGgufTensors = 1 << 16;
constexpr uint64_t kMaxGgufListItems = 1 << 22;

struct Gguf {
  /// A list as the file holds it. Its items are known to lie within `bytes`.
  struct List {
    uint32_t type = 0;
    size_t count = 0;
    std::span<const std::byte> bytes;
  };

  /// Each gives nothing for an absent key, and keeps an error in `metadata` for a key of another type.
  std::vector<std::string_view> texts(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;

  std::string name;  // starts each error
  Config metadata;   // with a few words in place of each list
  std::map<std::string, List, std::less<>> lists;
  Tensors tensors;  // by the file's own names
  std::shared_ptr<const void> owner;
};

/// The result points into `file`, which `owner` keeps alive.
Result<Gguf> parse_gguf(std::span<const std::byte> file, std::string name, std::shared_ptr<const void> owner = {});

}  // namespace lanefold
