// The routes that need a model's tokenizer or template, and not its weights.

#include <nlohmann/json.hpp>

#include "server/protocols/common_fields.h"
#include "server/routes.h"
#include "text/tokenizer/stream_decoder.h"

namespace lanefold::server {
namespace {

Result<Prompt> render_as(const Protocol& protocol, const Call& call, const ServedModel& model) {
  Job job = TRY(read_job(protocol, call.body, model.defaults, model.name));
  return model.render(job);
}

}  // namespace

Outcome<HttpResponse> tokenize(const Call& call) {
  const ModelPool::Lease loaded = TRY_OUTCOME(call.model());
  const Tokenizer tokenizer = TRY(loaded->model.need_tokenizer());
  const std::string text = call.body.required_text("content");
  const bool adds_special = call.body.flag("add_special").value_or(false);
  const bool parses_special = call.body.flag("parse_special").value_or(true);
  const bool with_pieces = call.body.flag("with_pieces").value_or(false);
  if (adds_special && !parses_special) call.body.lack("add_special", "together with parse_special false");
  TRY(call.body.status());

  const std::vector<TokenId> ids =
      TRY(parses_special || text.empty() ? tokenizer.encode(text, adds_special)
                                         : tokenizer.encode(Prompt{text, {{0, text.size()}}}));
  if (!with_pieces) return json_response({{"tokens", ids}});
  StreamDecoder decoder(tokenizer, {.continues_prompt = true});
  Json tokens = Json::array();
  for (const TokenId id : ids) tokens.push_back({{"id", id}, {"piece", decoder.push(id)}});
  return json_response({{"tokens", std::move(tokens)}});
}

Outcome<HttpResponse> detokenize(const Call& call) {
  const ModelPool::Lease loaded = TRY_OUTCOME(call.model());
  const Tokenizer tokenizer = TRY(loaded->model.need_tokenizer());
  call.body.require("tokens");
  const std::vector<TokenId> ids = read_token_ids(call.body, "tokens", loaded->model.defaults);
  TRY(call.body.status());
  return json_response({{"content", tokenizer.decode(ids)}});
}

Outcome<HttpResponse> apply_template(const Call& call) {
  const ModelPool::Lease loaded = TRY_OUTCOME(call.model());
  const Prompt prompt = TRY(render_as(kChatCompletions, call, loaded->model));
  return json_response({{"prompt", prompt.text}});
}

Outcome<HttpResponse> count_tokens(const Call& call) {
  const ModelPool::Lease loaded = TRY_OUTCOME(call.model());
  const Prompt prompt = TRY(render_as(kMessages, call, loaded->model));
  const std::vector<TokenId> ids = TRY(loaded->model.tokenizer->encode(prompt));
  return json_response({{"input_tokens", ids.size()}});
}

}  // namespace lanefold::server
