#pragma once

// What has come of a job so far, in no protocol's words.

#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/job.h"
#include "text/reply/piece.h"

namespace lanefold::server {

/// Some reasoning, some answer, or a call, whose text is its arguments.
struct Block {
  Piece::Kind kind = Piece::Kind::answer;
  std::string text;
  std::string name;
  std::string id;
};

struct Token {
  TokenId id = 0;
  std::string bytes;
  std::string text;              // the characters that it completes
  std::optional<float> logprob;  // a text's first token has none
  std::vector<Token> alternatives;
};

enum class Ending { none, end_of_text, stop_string, tool_calls, max_tokens, context_full };

struct Completion {
  std::vector<Block> blocks;
  std::vector<Token> tokens;  // if the job wants them: the echoed, then those drawn, without one that ends the text
  Ending ending = Ending::none;
  std::string stop_string;
  int prompt_tokens = 0;
  int drawn = 0;

  bool cut_short() const { return ending == Ending::max_tokens || ending == Ending::context_full; }
  std::string text_of(Piece::Kind kind) const {
    std::string text;
    for (const Block& block : blocks) text += block.kind == kind ? block.text : "";
    return text;
  }
};

/// The cost of a job. A prompt counts once, however many choices it has.
struct JobAccount {
  std::string device;
  int64_t prompt_tokens = 0;
  int64_t reused_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t reasoning_tokens = 0;
  int64_t preemptions = 0;
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
  std::optional<double> queue_seconds;
  std::optional<double> first_token_seconds;  // from the request's arrival
  std::optional<uint64_t> seed;               // none if the choice is greedy
  // Sums over all completions. A completion's first token comes of its prefill.
  int64_t prefill_rows = 0;
  double prefill_seconds = 0;
  int64_t decode_rows = 0;
  double decode_seconds = 0;

  std::optional<double> prefill_speed() const { return speed(prefill_rows, prefill_seconds); }
  std::optional<double> decode_speed() const { return speed(decode_rows, decode_seconds); }

 private:
  static std::optional<double> speed(int64_t rows, double seconds) {
    return seconds > 0 ? std::optional(static_cast<double>(rows) / seconds) : std::nullopt;
  }
};

struct Transcript {
  Job job;
  std::string id;
  std::time_t created = 0;
  std::string model;
  std::vector<Completion> completions;  // each prompt's choices in turn
  size_t unfinished = 0;
  JobAccount account;
};

/// Hears of each change to a transcript, just after it. The block is always its completion's last.
class Listener {
 public:
  virtual ~Listener() = default;

  virtual void opened(int /*completion*/, const Block& /*block*/) {}
  virtual void grew(int /*completion*/, const Block& /*block*/, std::string_view /*text*/) {}
  virtual void closed(int /*completion*/, const Block& /*block*/) {}
  /// A token has had all its effects, and if it was the last, the completion has its ending.
  virtual void stepped(int /*completion*/) {}
};

}  // namespace lanefold::server
