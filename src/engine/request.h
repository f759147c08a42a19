#pragma once

// What goes into the engine and what comes out. It knows tokens, not text.

#include <cstdint>
#include <limits>
#include <vector>

#include "ops/batch_view.h"

namespace lanefold {

/// As in llama.cpp: they apply to each token that occurs among the last `window`, the prompt's included.
struct Penalties {
  float repetition = 1;  // divides a positive logit, and multiplies a negative one
  float presence = 0;    // is subtracted once
  float frequency = 0;   // is subtracted for each occurrence
  int window = 64;

  /// The most tokens that they can apply to in one draw.
  int reach() const { return repetition != 1 || presence != 0 || frequency != 0 ? window : 0; }
};

constexpr int kUnlimited = std::numeric_limits<int>::max();

struct Request {
  std::vector<TokenId> prompt;
  int max_tokens = kUnlimited;  // to draw
  std::vector<TokenId> stop_tokens;
  Sampling sampling;
  Penalties penalties;
  /// How many of the prompt's last tokens to report with their log-probabilities, before any token is drawn.
  int scored_tokens = 0;
  /// Whether to keep the keys and values afterwards, for later requests that begin with the same tokens.
  bool keep_prefix = false;
};

enum class RequestId : uint64_t {};

enum class Finish {
  none,
  stop_token,  // the event's token is one of them
  max_tokens,
  context_full,
};

/// One token of one request: scored if it is the prompt's, and else drawn.
struct Event {
  RequestId request{};
  TokenId token = 0;
  float logprob = 0;  // before penalties, filters and temperature
  Finish finish = Finish::none;

  bool operator==(const Event&) const = default;
};

}  // namespace lanefold
