#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/json.h"
#include "server/problem.h"
#include "server/transcript.h"

namespace lanefold::server {

/// Whose shape an error has.
enum class Dialect { openai, anthropic, llama };

Json error_body(const Problem& problem, Dialect dialect);

/// Bytes that are not UTF-8, which an error may quote, become U+FFFD.
std::string to_text(const Json& json);
/// 0.8, where the float itself would be printed as 0.800000011920929.
double shortest(float number);

/// Its text, or as OpenAI spells part of a character, or as vLLM spells a token without text.
std::string label_of(const Token& token);
Json logprob_of(const Token& token);
/// With its alternatives under the name `list`, unless that is null.
Json describe(const Token& token, const char* list = "top_logprobs");

/// Puts a transcript in one protocol's words: whole at its end, or as server-sent events while it listens.
class Writer : public Listener {
 public:
  explicit Writer(const Transcript& transcript) : transcript_(transcript) {}

  virtual Json whole() const = 0;

  virtual void begin() {}
  virtual void ping() { events_ += ": ping\n\n"; }
  virtual void end() {}
  /// Takes the place of end().
  virtual void fail(const Problem& problem) = 0;
  std::string take_events() { return std::exchange(events_, {}); }

 protected:
  void send(std::string_view data);
  /// An event that is named after its `type`.
  void send_named(const Json& event);

  Json account() const;
  /// The same figures in llama-server's words.
  Json timings() const;

  const Transcript& transcript_;

 private:
  std::string events_;
};

/// What OpenAI's chat and text completions share: a list of choices, which a stream sends in chunks of one.
class ChoicesWriter : public Writer {
 public:
  using Writer::Writer;

  void end() override;
  void fail(const Problem& problem) override;

 protected:
  virtual Json envelope(bool is_chunk) const = 0;

  Json finish_reason(int completion) const;
  Json reply_with(Json choices) const;
  void send_choice(Json choice);

 private:
  Json usage() const;
};

}  // namespace lanefold::server
