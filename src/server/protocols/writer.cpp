#include "server/protocols/writer.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "text/tokenizer/unicode.h"

namespace lanefold::server {
namespace {

std::string_view error_type(const Problem& problem, Dialect dialect) {
  const bool anthropic = dialect == Dialect::anthropic;
  if (dialect == Dialect::llama && problem.code == "context_length_exceeded") return "exceed_context_size_error";
  switch (problem.status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 413: return anthropic ? "request_too_large" : "invalid_request_error";
    case 429: return "rate_limit_error";
    case 500: return anthropic ? "api_error" : "server_error";
    case 503: return anthropic ? "overloaded_error" : "unavailable_error";
    default: return "invalid_request_error";
  }
}

template <class T>
Json value_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace

Json error_body(const Problem& problem, Dialect dialect) {
  Json error = {{"type", error_type(problem, dialect)}, {"message", problem.message}};
  switch (dialect) {
    case Dialect::anthropic: return {{"type", "error"}, {"error", std::move(error)}};
    case Dialect::openai: error.update({{"param", nullptr}, {"code", problem.code}}); break;
    case Dialect::llama: error["code"] = problem.status; break;
  }
  return {{"error", std::move(error)}};
}

std::string to_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

double shortest(float number) {
  const std::string digits = formatted("{}", number);
  double value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

std::string label_of(const Token& token) {
  if (token.bytes.empty()) return formatted("token_id:{}", token.id);
  if (!find_invalid_utf8(token.bytes)) return token.bytes;
  std::string label = "bytes:";
  for (const char byte : token.bytes) label += formatted("\\x{:02x}", static_cast<uint8_t>(byte));
  return label;
}

Json describe(const Token& token, const char* list) {
  Json json = {{"id", token.id},
               {"token", label_of(token)},
               {"logprob", logprob_of(token)},
               {"bytes", std::vector<uint8_t>(token.bytes.begin(), token.bytes.end())}};
  if (list == nullptr) return json;
  json[list] = Json::array();
  for (const Token& alternative : token.alternatives) json[list].push_back(describe(alternative, nullptr));
  return json;
}

/// JSON has no infinity, and OpenAI writes this number for it.
Json logprob_of(const Token& token) { return token.logprob ? Json(std::max(*token.logprob, -9999.0F)) : Json(); }

void Writer::send(std::string_view data) { events_ += formatted("data: {}\n\n", data); }

void Writer::send_named(const Json& event) {
  events_ += formatted("event: {}\n", event["type"].get<std::string>());
  send(to_text(event));
}

Json Writer::account() const {
  const JobAccount& account = transcript_.account;
  return {{"device", account.device},
          {"prompt_tokens", account.prompt_tokens},
          {"reused_tokens", account.reused_tokens},
          {"generated_tokens", account.generated_tokens},
          {"preemptions", account.preemptions},
          {"drafted_tokens", account.drafted_tokens},
          {"accepted_tokens", account.accepted_tokens},
          {"queue_seconds", value_or_null(account.queue_seconds)},
          {"first_token_seconds", value_or_null(account.first_token_seconds)},
          {"prefill_tok_s", value_or_null(account.prefill_speed())},
          {"decode_tok_s", value_or_null(account.decode_speed())},
          {"seed", value_or_null(account.seed)},
          {"ignored_fields", transcript_.job.ignored_fields},
          {"notes", transcript_.job.notes}};
}

Json Writer::timings() const {
  const JobAccount& account = transcript_.account;
  return {{"cache_n", account.reused_tokens},
          {"prompt_n", account.prefill_rows},
          {"prompt_ms", account.prefill_seconds * 1000},
          {"prompt_per_second", value_or_null(account.prefill_speed())},
          {"predicted_n", account.generated_tokens},
          {"predicted_ms", account.decode_seconds * 1000},
          {"predicted_per_second", value_or_null(account.decode_speed())},
          {"draft_n", account.drafted_tokens},
          {"draft_n_accepted", account.accepted_tokens}};
}

Json ChoicesWriter::finish_reason(int completion) const {
  switch (transcript_.completions[completion].ending) {
    case Ending::none: return nullptr;
    case Ending::end_of_text:
    case Ending::stop_string: return "stop";
    case Ending::tool_calls: return "tool_calls";
    case Ending::max_tokens:
    case Ending::context_full: return "length";
  }
  __builtin_unreachable();
}

Json ChoicesWriter::usage() const {
  const JobAccount& account = transcript_.account;
  return {{"prompt_tokens", account.prompt_tokens},
          {"completion_tokens", account.generated_tokens},
          {"total_tokens", account.prompt_tokens + account.generated_tokens},
          {"prompt_tokens_details", {{"cached_tokens", account.reused_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", account.reasoning_tokens}}}};
}

Json ChoicesWriter::reply_with(Json choices) const {
  Json reply = envelope(transcript_.job.stream);
  reply["choices"] = std::move(choices);
  reply.update({{"usage", usage()}, {"account", account()}, {"timings", timings()}});
  return reply;
}

void ChoicesWriter::send_choice(Json choice) {
  Json chunk = envelope(true);
  chunk["choices"].push_back(std::move(choice));
  if (transcript_.job.streams_usage) {
    chunk["usage"] = nullptr;
  } else if (transcript_.unfinished == 0) {
    chunk.update({{"account", account()}, {"timings", timings()}});
  }
  send(to_text(chunk));
}

void ChoicesWriter::end() {
  if (transcript_.job.streams_usage) send(to_text(reply_with(Json::array())));
  send("[DONE]");
}

void ChoicesWriter::fail(const Problem& problem) { send(to_text(error_body(problem, Dialect::openai))); }

}  // namespace lanefold::server
