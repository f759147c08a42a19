#pragma once

// Tools for a model whose chat template has none. They are explained in the system message, and calls and their
// results become text, in Hermes's format.

#include <vector>

#include "server/job.h"

namespace lanefold::server {

/// `tools` may be null, for a conversation that only remembers calls.
std::vector<Message> with_tools_as_text(std::vector<Message> messages, const Json* tools);

}  // namespace lanefold::server
