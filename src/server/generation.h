#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/engine_thread.h"
#include "server/served_model.h"
#include "server/transcript.h"
#include "text/reply/reply_parser.h"
#include "text/tokenizer/stream_decoder.h"

namespace lanefold::server {

/// One job under way, on its client's thread: prompts go to the engine, and its tokens become a transcript.
/// Destroying it cancels what is left.
class Generation {
 public:
  /// All that is wrong with a job is found here, before any of a response is sent.
  static Outcome<std::shared_ptr<Generation>> start(const ServedModel& model, EngineThread& engine, Job job,
                                                    Clock::time_point arrival);
  Generation(const ServedModel& model, Job job, Clock::time_point arrival);

  /// Waits for more tokens, for at most `patience`.
  Outcome<void> advance(Clock::duration patience, Listener& listener);
  bool finished() const { return transcript_.unfinished == 0; }
  const Transcript& transcript() const { return transcript_; }

 private:
  /// From one completion's tokens to its text.
  struct Reading {
    ReplyParser parser;
    std::optional<StreamDecoder> decoder;
    size_t scored = 0;
    std::optional<Clock::time_point> last_token;
  };

  Result<std::vector<Request>> prepare();
  Status add_prompt(const std::vector<TokenId>& prompt, std::vector<Request>& requests);
  Token token_of(TokenId id, std::string text = {}) const;
  void score(const Event& event, Token& token) const;
  void echo(const std::vector<TokenId>& prompt, Completion& completion) const;

  void take(const Report& report, Listener& listener);
  void count(const Report& report);
  std::string decode(TokenId id, Reading& reading) const;
  void write(int index, const std::vector<Piece>& pieces, Listener& listener);
  void end(const Report& report, Finish finish, Listener& listener);

  const ServedModel& model_;
  Clock::time_point arrival_;
  Transcript transcript_;
  std::shared_ptr<ReplyOptions> options_ = std::make_shared<ReplyOptions>();
  std::optional<Grammar> grammar_;
  std::vector<Reading> readings_;
  std::unique_ptr<EngineThread::Ticket> ticket_;
};

}  // namespace lanefold::server
