// Every route that draws tokens: a protocol reads the job and writes the reply, and the rest is the same for all.

#include <nlohmann/json.hpp>

#include "server/generation.h"
#include "server/routes.h"

namespace lanefold::server {
namespace {

std::string describe_account(const Transcript& transcript) {
  const JobAccount& account = transcript.account;
  std::string line = formatted("{} on {}, {} prompt tokens ({} reused), {} generated", transcript.model, account.device,
                               account.prompt_tokens, account.reused_tokens, account.generated_tokens);
  if (account.first_token_seconds) line += formatted(", first after {:.3f} s", *account.first_token_seconds);
  if (const std::optional<double> speed = account.decode_speed()) line += formatted(", then {:.1f} tok/s", *speed);
  if (account.drafted_tokens > 0)
    line += formatted(", {} of {} guesses accepted", account.accepted_tokens, account.drafted_tokens);
  line += account.seed ? formatted(", seed {}", *account.seed) : ", greedy";
  const char* separator = "; no effect: ";
  for (const std::string& field : transcript.job.ignored_fields) line += std::exchange(separator, ", ") + field;
  // A note may quote a schema, which is the client's text.
  if (!transcript.job.notes.empty()) line += formatted("; notes in the reply: {}", transcript.job.notes.size());
  return line;
}

/// One generation and its client.
class Exchange {
 public:
  Exchange(const Call& call, const Protocol& protocol, ModelPool::Lease loaded, std::shared_ptr<Generation> generation)
      : service_(call.service),
        path_(call.route.path),
        client_has_left_(call.request.client_has_left),
        loaded_(std::move(loaded)),
        generation_(std::move(generation)),
        writer_(protocol.make_writer(generation_->transcript())) {}

  Outcome<HttpResponse> respond_whole() {
    Listener nobody;
    while (!generation_->finished()) TRY_OUTCOME(advance(nobody));
    log("200");
    return json_response(writer_->whole());
  }

  void stream(const HttpResponse::Send& send) {
    Clock::time_point last_sent;
    const auto flush = [&]() -> Outcome<void> {
      const std::string events = writer_->take_events();
      if (events.empty()) return {};
      last_sent = Clock::now();
      return send(events) ? Outcome<void>() : client_left();
    };
    writer_->begin();
    Outcome<void> outcome = flush();
    while (outcome && !generation_->finished()) {
      if (Clock::now() - last_sent >= service_.ping_interval) writer_->ping();
      outcome = advance(*writer_).and_then(flush);
    }
    if (outcome) {
      writer_->end();
    } else {
      writer_->fail(outcome.error());
    }
    log(outcome ? "200" : formatted("{} {}", outcome.error().status, outcome.error().message));
    (void)flush();  // a client that has left cannot be told
  }

 private:
  Outcome<void> advance(Listener& listener) {
    if (client_has_left_()) return client_left();
    return generation_->advance(kLeavingCheck, listener);
  }

  void log(std::string_view status) const {
    const Transcript& transcript = generation_->transcript();
    service_.log(formatted("{} {}: {}, {}", path_, status, transcript.id, describe_account(transcript)));
  }

  const Service& service_;
  std::string_view path_;
  std::function<bool()> client_has_left_;
  ModelPool::Lease loaded_;  // which the generation refers to
  std::shared_ptr<Generation> generation_;
  std::unique_ptr<Writer> writer_;
};

}  // namespace

Outcome<HttpResponse> generate(const Call& call, const Protocol& protocol) {
  const ModelPool::Lease loaded = TRY_OUTCOME(call.model());
  const ServedModel& model = loaded->model;
  Job job = TRY(read_job(protocol, call.body, model.defaults, model.name));
  const bool streams = job.stream;
  std::shared_ptr<Generation> generation =
      TRY_OUTCOME(Generation::start(model, loaded->engine, std::move(job), call.arrival));
  const auto exchange = std::make_shared<Exchange>(call, protocol, loaded, std::move(generation));
  if (!streams) return exchange->respond_whole();
  return HttpResponse{.content_type = "text/event-stream",
                      .stream = [exchange](const HttpResponse::Send& send) { exchange->stream(send); },
                      .headers = {{"X-Accel-Buffering", "no"}}};  // or nginx would hold the events back
}

}  // namespace lanefold::server
