#include "cli/generator.h"

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/stopwatch.h"
#include "cli/output.h"
#include "engine/model_text.h"
#include "text/tokenizer/stream_decoder.h"

namespace lanefold {
namespace {

std::string_view finish_reason(Finish finish) {
  switch (finish) {
    case Finish::none: return "cancelled";
    case Finish::stop_token: return "stop";
    case Finish::max_tokens:
    case Finish::context_full: return "length";
    case Finish::bad_logits:
    case Finish::dead_end: return "error";
  }
  __builtin_unreachable();
}

std::optional<double> prefill_speed(const Reply& reply) {
  if (reply.prompt_rows == 0) return {};
  return reply.prompt_rows / reply.prefill_seconds;
}

/// The first token comes of the prefill.
std::optional<double> decode_speed(const Reply& reply) {
  if (reply.tokens.size() < 2) return {};
  return static_cast<double>(reply.tokens.size() - 1) / reply.decode_seconds;
}

std::string at_speed(std::optional<double> speed) { return speed ? formatted(" at {:.1f} tok/s", *speed) : ""; }
Json or_null(std::optional<double> speed) { return speed ? Json(*speed) : Json(); }

}  // namespace

Generator::Generator(Tokenizer tokenizer, Blueprint binding, Request settings, int max_context, Mode mode, bool json)
    : tokenizer_(std::move(tokenizer)),
      device_(binding.target.device),
      context_(binding.limits.context),
      max_context_(max_context),
      binding_(std::move(binding)),
      settings_(std::move(settings)),
      mode_(mode),
      json_(json) {}

Result<Generator> Generator::open(const std::filesystem::path& path, const Model& model, const Tokenizer& tokenizer,
                                  const Target& target, const GenerationFlags& flags, Mode mode, int longest_prompt) {
  GenerationConfig config = TRY(read_generation_config(path));
  if (mode == Mode::chat) add_end_of_turn(tokenizer, config);
  Request settings = flags.request(config, mode);
  const Workload workload{.context = flags.context,
                          .prompt_tokens = longest_prompt,
                          .penalty_reach = settings.penalties.reach(),
                          .keeps_prefix = settings.keep_prefix,
                          .draft = TRY(flags.draft.resolve())};
  TRY(check_same_vocabulary(path, workload.draft.model_path));
  Blueprint binding = TRY(bind_and_report(model, target, workload));
  return Generator(tokenizer, std::move(binding), std::move(settings), model.max_context(), mode, flags.json);
}

Status Generator::load() {
  if (binding_) runner_ = TRY(Runner::load(*std::exchange(binding_, std::nullopt)));
  return {};
}

Result<Reply> Generator::reply(const std::vector<TokenId>& prompt, const std::atomic<bool>& stop) {
  TRY(check(prompt));
  Reply reply{.finish = Finish::max_tokens};
  if (settings_.max_tokens > 0) {
    TRY(load());
    reply = TRY(draw(prompt, stop));
  }
  TRY(json_ ? print_summary(prompt, reply) : print(reply.text.ends_with('\n') ? "" : "\n"));
  if (reply.finish == Finish::context_full) {
    log_warning(
        formatted("the reply is cut short, because the context of {} tokens is full; {}", context_, context_remedy()));
  }
  log_status(closing_line(prompt, reply));
  return reply;
}

Status Generator::check(const std::vector<TokenId>& prompt) const {
  Status status = check_prompt(prompt, context_);
  if (!status && status.error().kind == ErrorKind::context_length) status.error().message += "; " + context_remedy();
  return status;
}

std::string Generator::context_remedy() const {
  if (context_ == max_context_) return "that is all this model can see, so give it less text";
  return formatted("give it less text, or raise the context with -c, up to {}", max_context_);
}

Result<Reply> Generator::draw(const std::vector<TokenId>& prompt, const std::atomic<bool>& stop) {
  Request request = settings_;
  request.prompt = prompt;
  const RequestId id = TRY(runner_->submit(std::move(request)));
  StreamDecoder decoder(tokenizer_, {.skip_special_tokens = true, .continues_prompt = mode_ == Mode::completion});
  Reply reply;
  const auto add_text = [&](const std::string& piece) {
    reply.text += piece;
    return json_ ? Status() : print_model_text(piece);
  };

  const Stopwatch watch;
  while (!runner_->idle() && !stop) {
    const Runner::Progress progress = TRY(runner_->step());
    for (const Account& account : progress.accounts) reply.account = account;
    if (reply.tokens.empty()) {
      reply.prompt_rows += progress.rows;
      reply.prefill_seconds = watch.seconds();
    }
    for (const Event& event : progress.events) {
      TRY(lanefold::check(event.finish));
      reply.tokens.push_back(event.token);
      reply.logprobs.push_back(event.logprob);
      reply.finish = event.finish;
      if (event.finish != Finish::stop_token) TRY(add_text(decoder.push(event.token)));
    }
  }
  reply.decode_seconds = watch.seconds() - reply.prefill_seconds;
  runner_->cancel(id);
  TRY(add_text(decoder.finish()));
  return reply;
}

Status Generator::print_summary(const std::vector<TokenId>& prompt, const Reply& reply) const {
  return print_json({{"prompt_tokens", prompt},
                     {"tokens", reply.tokens},
                     {"logprobs", reply.logprobs},
                     {"text", reply.text},
                     {"finish_reason", finish_reason(reply.finish)},
                     {"seed", settings_.sampling.temperature > 0 ? Json(settings_.sampling.seed) : Json()},
                     {"context", context_},
                     {"device", device_.id},
                     {"prefill_tokens", reply.prompt_rows},
                     {"drafted_tokens", reply.account.drafted_tokens},
                     {"accepted_tokens", reply.account.accepted_tokens},
                     {"prefill_tok_s", or_null(prefill_speed(reply))},
                     {"decode_tok_s", or_null(decode_speed(reply))}});
}

std::string Generator::closing_line(const std::vector<TokenId>& prompt, const Reply& reply) const {
  std::string line =
      formatted("{}: read {}{}", device_.id, counted(reply.prompt_rows, "token"), at_speed(prefill_speed(reply)));
  if (const auto reused = std::ssize(prompt) - reply.prompt_rows; reused > 0 && !reply.tokens.empty()) {
    line += formatted(" and reused {}", reused);
  }
  line += formatted(", wrote {}{}, ", reply.tokens.size(), at_speed(decode_speed(reply)));
  if (const Account& account = reply.account; account.drafted_tokens > 0) {
    line += formatted("guessed {} of {} right, ", account.accepted_tokens, account.drafted_tokens);
  }
  line += settings_.sampling.temperature > 0 ? formatted("seed {}", settings_.sampling.seed) : "greedy";
  if (reply.finish == Finish::max_tokens) line += formatted(", stopped by -n {}", settings_.max_tokens);
  if (reply.finish == Finish::none) line += ", interrupted";
  return line;
}

}  // namespace lanefold
