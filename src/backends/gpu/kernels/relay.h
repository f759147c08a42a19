#pragma once

#include "backends/gpu/platform/runtime.h"

namespace lanefold::gpu {

/// What passes between two chained steps. All but `to` lie in pinned memory.
struct Relay {
  const uint32_t* from;  // the second step's staged batch
  uint32_t* to;
  int words;
  int first_row_word;
  int rows;  // one for each draw of the first step
  int vocabulary;
  Drawn drawn;
  TokenId* kept_tokens;  // for the host, since the second step writes over `drawn`
  float* kept_logprobs;
};

/// Copies the batch, with the drawn tokens in its rows.
void launch_relay(Stream& stream, const Relay& relay);

}  // namespace lanefold::gpu
