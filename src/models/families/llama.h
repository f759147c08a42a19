#pragma once

#include "models/decoder_config.h"

namespace lanefold {

/// Llama's layers under Llama's names, for the families that differ from it only in their config.
int record_llama_layout(const DecoderConfig& config, const Scope& weights);

}  // namespace lanefold
