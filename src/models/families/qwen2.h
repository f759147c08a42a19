#pragma once

#include "models/decoder_config.h"

namespace lanefold {

/// The defaults and the rule for windows that Qwen's generations share.
DecoderConfig read_qwen_config(const Config& file);

}  // namespace lanefold
