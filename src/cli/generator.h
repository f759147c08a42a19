#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <vector>

#include "cli/generation_flags.h"
#include "engine/runner.h"
#include "text/tokenizer/tokenizer.h"

namespace lanefold {

struct Reply {
  std::vector<TokenId> tokens;  // a stop token is among them, but not in the text
  std::vector<float> logprobs;
  std::string text;
  Finish finish = Finish::none;  // and so it stays if the reply is interrupted
  int prompt_rows = 0;           // the prompt's tokens that were read, not reused
  Account account;
  double prefill_seconds = 0;
  double decode_seconds = 0;
};

/// What `run` and `generate` share: a reply from its prompt to its closing line.
class Generator {
 public:
  /// `longest_prompt` is in tokens, or kUnlimited. No weight is read yet, so that a bad prompt is refused quickly.
  static Result<Generator> open(const std::filesystem::path& path, const Model& model, const Tokenizer& tokenizer,
                                const Target& target, const GenerationFlags& flags, Mode mode, int longest_prompt);
  /// Reads the weights, unless that is done. The first reply does it otherwise.
  Status load();

  /// Prints the reply as it comes, or as JSON at its end, and then a closing line. It ends early if `stop` is set.
  Result<Reply> reply(const std::vector<TokenId>& prompt, const std::atomic<bool>& stop = false);

 private:
  Generator(Tokenizer tokenizer, Blueprint binding, Request settings, int max_context, Mode mode, bool json);

  Status check(const std::vector<TokenId>& prompt) const;
  Result<Reply> draw(const std::vector<TokenId>& prompt, const std::atomic<bool>& stop);
  Status print_summary(const std::vector<TokenId>& prompt, const Reply& reply) const;
  std::string closing_line(const std::vector<TokenId>& prompt, const Reply& reply) const;
  std::string context_remedy() const;

  Tokenizer tokenizer_;
  Device device_;
  int context_;
  int max_context_;
  std::optional<Blueprint> binding_;  // until it is loaded
  std::optional<Runner> runner_;
  Request settings_;  // all of a request but its prompt
  Mode mode_;
  bool json_;
};

}  // namespace lanefold
