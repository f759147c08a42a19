#pragma once

#include <span>
#include <string_view>

#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/client.h"
#include "checkpoint/hub/hub.h"

namespace lanefold::hub {

/// Puts the files into the commit's snapshot. Each appears there only once its size and hash are right, and what an
/// earlier run or another process brought is not fetched again.
Status download(Client& client, const ModelCache& cache, std::string_view commit, std::span<const RemoteFile> files,
                const PullProgress& report = {});

}  // namespace lanefold::hub
