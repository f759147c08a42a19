#pragma once

// The GGUF model that the tag in `owner/name:Q4_K_M` picks. Like the cache, these may throw std::filesystem_error.

#include "checkpoint/hub/cache.h"

namespace lanefold::hub {

/// The GGUF models that the hub has.
std::vector<std::string> ggufs_in(const Listing& listing, std::string_view tag = {});

/// All parts of the one that `tag` picks.
Result<std::vector<RemoteFile>> choose_gguf(std::string_view id, const Listing& listing, std::string_view tag);

/// The first parts of the cached models that have all their parts: `main`'s, and then other revisions'. A name comes
/// once.
std::vector<std::filesystem::path> cached_ggufs(const ModelCache& cache, std::string_view tag = {});

}  // namespace lanefold::hub
