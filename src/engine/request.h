#pragma once

// What goes into the engine and what comes out. It knows tokens, not text.

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "plan/plan.h"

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

struct Bias {
  TokenId token = 0;
  float bias = 0;  // is added to its logit; -inf forbids the token
};

/// Limits what one request may draw, as a grammar does. Only the engine's thread calls it.
class Constraint {
 public:
  virtual ~Constraint() = default;

  /// Sets a bit for each token that may come next (kMaskWordTokens), or returns false if all may.
  virtual bool fill(std::span<uint32_t> mask) = 0;
  /// Goes on by one token, or returns false and stays if that token may not come next.
  virtual bool accept(TokenId token) = 0;
  /// Takes back the last `count` accepted tokens.
  virtual void roll_back(int count) = 0;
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
  /// Whether to use the prefix cache: to start from what earlier requests read, and to leave this one's for later ones.
  bool keep_prefix = false;
  std::vector<Bias> biases;  // with no token twice
  int alternatives = 0;      // how many of the likeliest tokens each event lists
  std::shared_ptr<Constraint> constraint;
};

/// Refuses a prompt that is empty or too long. The remedy for the latter is the caller's to add.
Status check_prompt(std::span<const TokenId> prompt, int context);
/// Refuses that, and all else that would fail a step.
Status check(const Request& request, const Limits& limits);

enum class RequestId : uint64_t {};

enum class Finish {
  none,
  stop_token,  // the event's token is one of them
  max_tokens,
  context_full,
  // These two are failures, of this request alone. The event's token means nothing.
  bad_logits,
  dead_end,
};

/// The error of a finish that is a failure.
Status check(Finish finish);

/// One token of one request: scored if it is the prompt's, and else drawn.
struct Event {
  RequestId request{};
  TokenId token = 0;
  float logprob = 0;  // before penalties, filters and temperature
  Finish finish = Finish::none;
  std::vector<Alternative> alternatives;

  bool operator==(const Event&) const = default;
};

/// How far a request has come, and what that took.
struct Account {
  RequestId request{};
  int prompt_tokens = 0;
  int reused_tokens = 0;  // of the prompt, from the prefix cache
  int read_tokens = 0;    // of the prompt and the drawn ones, those reused included
  int drawn_tokens = 0;
  int preemptions = 0;
  int drafted_tokens = 0;
  int accepted_tokens = 0;  // of those drafted
};

}  // namespace lanefold
