#pragma once

// What a client asks for, in no protocol's words.

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/json.h"
#include "engine/request.h"

namespace lanefold::server {

/// Prompts times choices, in one job.
constexpr int kMostCompletions = 256;
constexpr int kMostAlternatives = 20;

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // JSON, unless the reply that made it was cut short
};

struct Message {
  std::string role;
  std::string content;
  std::string reasoning;
  std::vector<ToolCall> calls;
  std::string call_id;  // which a tool's message answers
  std::string name;
};

/// A setting, and the field that gave it, which is reported if the model has no use for it.
template <class T>
struct Asked {
  T value;
  std::string field;
};

struct Chat {
  std::vector<Message> messages;
  std::shared_ptr<const Json> tools;      // as chat templates take them; null for none
  std::shared_ptr<const Json> variables;  // for the template; may be null
  std::optional<Asked<bool>> thinking;
  std::optional<Asked<std::string>> effort;
  bool must_call = false;
  std::optional<std::string> only_tool;
  bool strict_tools = false;  // even a call that is not forced is held to its schema
  bool one_call = false;
  bool continues = false;  // the last message is the start of the reply
};

/// Texts and token ids, end to end.
using RawPrompt = std::vector<std::variant<std::string, TokenId>>;

struct Job {
  /// It has either of these.
  std::optional<Chat> chat;
  std::vector<RawPrompt> prompts;

  Request settings;  // all of the engine's request but its prompt
  int choices = 1;   // for each prompt
  std::vector<std::string> stops;
  std::shared_ptr<const Json> answer_schema;  // null if the answer is free
  bool strict_answer = false;                 // a schema that cannot be enforced in full is refused
  bool ignores_eos = false;
  bool echo = false;
  bool logprobs = false;
  bool lists_tokens = false;
  bool stream = false;
  bool streams_usage = false;

  std::vector<std::string> ignored_fields;
  std::vector<std::string> notes;
};

/// What holds where a request says nothing.
struct Defaults {
  Request settings;
  float temperature_to_sample = 1;  // for a request that asks for variety and gives no temperature
  bool has_seed = false;            // if not, each request gets its own
  bool ignores_eos = false;
  int vocabulary = 0;
};

}  // namespace lanefold::server
