#pragma once

// A GGUF model in transformers' terms, so that no family needs to know of GGUF.

#include "checkpoint/gguf/file.h"
#include "checkpoint/stored_weights.h"

namespace lanefold {

struct Translation {
  Config config;  // as config.json would have it
  StoredWeights weights;
};

Result<Translation> translate_gguf(Gguf gguf);

}  // namespace lanefold
