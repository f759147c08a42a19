#include "engine/request.h"

#include <algorithm>

namespace lanefold {
namespace {

Status check_tokens(const Request& request, int vocabulary) {
  const auto check_one = [&](TokenId token) -> Status {
    if (token >= 0 && token < vocabulary) return {};
    return fail(ErrorKind::bad_input, "token {} is outside the model's vocabulary of {}", token, vocabulary);
  };
  for (const TokenId token : request.prompt) TRY(check_one(token));
  for (const Bias& bias : request.biases) TRY(check_one(bias.token));
  return {};
}

}  // namespace

Status check_prompt(std::span<const TokenId> prompt, int context) {
  if (prompt.empty()) return fail(ErrorKind::bad_input, "the prompt has no tokens; give the model some text");
  if (std::ssize(prompt) <= context) return {};
  return fail(ErrorKind::context_length, "the prompt has {} tokens and the context holds {}", prompt.size(), context);
}

Status check(const Request& request, const Limits& limits) {
  TRY(check_prompt(request.prompt, limits.context));
  TRY(check_tokens(request, limits.vocabulary));
  const auto size = std::ssize(request.prompt);
  if (request.max_tokens < 0 || request.scored_tokens < 0 || request.scored_tokens >= size ||
      (request.max_tokens == 0 && request.scored_tokens == 0)) {
    return fail(ErrorKind::bad_input, "cannot score {} of {} tokens and draw {}; ask for a token after the first",
                request.scored_tokens, size, request.max_tokens);
  }
  const int penalised = std::min(request.penalties.reach(), limits.context);
  const int planned = limits.adjustments / limits.sequences;
  if (penalised < 0 || penalised + std::ssize(request.biases) > planned) {
    return fail(ErrorKind::bad_input, "penalties over {} tokens and {} biases are beyond the {} planned for; use fewer",
                penalised, request.biases.size(), planned);
  }
  if (request.constraint && !limits.masks)
    return fail(ErrorKind::bad_input, "the request has a grammar, and the model was loaded with no room for one");
  return {};
}

Status check(Finish finish) {
  if (finish == Finish::bad_logits) {
    return fail(ErrorKind::bad_input,
                "the model's logits are not numbers: its weights are damaged, or its activations overflow 16 bits");
  }
  if (finish == Finish::dead_end)
    return fail(ErrorKind::bad_input, "the grammar and the biases leave no token that may come next");
  return {};
}

}  // namespace lanefold
