#pragma once

// GGUF files on disk.

#include <filesystem>

#include "checkpoint/gguf/file.h"

namespace lanefold {

/// The GGUF that `path` is, or that stands alone in the folder `path`; of a split one, the first part. Nothing if
/// `path` is something else.
Result<std::optional<std::filesystem::path>> find_gguf(const std::filesystem::path& path);

/// One file. Only its header is read.
Result<Gguf> map_gguf(const std::filesystem::path& path);

/// The same, with the tensors of the other parts if it is the first of several.
Result<Gguf> map_gguf_parts(const std::filesystem::path& first);

}  // namespace lanefold
