#include "server/generation.h"

#include <algorithm>
#include <random>

#include "server/reply_grammar.h"

namespace lanefold::server {
namespace {

constexpr int64_t kMostJobTokens = 1 << 22;
constexpr size_t kReplyIdLength = 24;
constexpr size_t kCallIdLength = 9;  // Mistral's templates refuse any other

std::string random_id(size_t length) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  std::random_device device;
  std::mt19937_64 random(uint64_t{device()} << 32 | device());
  std::string id(length, ' ');
  for (char& letter : id) letter = kLetters[random() % kLetters.size()];
  return id;
}

Ending ending_of(const Completion& completion, const ReplyParser& parser, Finish finish) {
  if (!parser.stopped() && finish == Finish::max_tokens) return Ending::max_tokens;
  if (!parser.stopped() && finish == Finish::context_full) return Ending::context_full;
  if (std::ranges::count(completion.blocks, Piece::Kind::call, &Block::kind) > 0) return Ending::tool_calls;
  return parser.stop_string() ? Ending::stop_string : Ending::end_of_text;
}

}  // namespace

Generation::Generation(const ServedModel& model, Job job, Clock::time_point arrival)
    : model_(model),
      arrival_(arrival),
      transcript_{
          .job = std::move(job), .id = random_id(kReplyIdLength), .created = std::time(nullptr), .model = model.name} {
  const Sampling& sampling = transcript_.job.settings.sampling;
  transcript_.account.device = model.device.id;
  if (sampling.temperature > 0) transcript_.account.seed = sampling.seed;
}

Outcome<std::shared_ptr<Generation>> Generation::start(const ServedModel& model, EngineThread& engine, Job job,
                                                       Clock::time_point arrival) {
  auto generation = std::make_shared<Generation>(model, std::move(job), arrival);
  std::vector<Request> requests = TRY(generation->prepare());
  generation->ticket_ = TRY_OUTCOME(engine.submit(std::move(requests)));
  return generation;
}

Result<std::vector<Request>> Generation::prepare() {
  Job& job = transcript_.job;
  options_->stops = job.stops;
  std::vector<Request> requests;
  if (job.chat) {
    const Prompt prompt = TRY(model_.render(job));
    options_->format = model_.style->format;
    options_->in_reasoning = options_->format.opens_reasoning(prompt.text);
    options_->one_call = job.chat->one_call;
    if (job.chat->tools) options_->tools = Tools(*job.chat->tools);
    grammar_ = TRY(grammar_of(job, model_, prompt.text));
    TRY(add_prompt(TRY(model_.tokenizer->encode(prompt)), requests));
    job.chat->messages = {};  // a job may wait long in the queue, and its text is no longer needed
  } else {
    grammar_ = TRY(grammar_of(job, model_, {}));
  }
  for (const RawPrompt& prompt : std::exchange(job.prompts, {})) TRY(add_prompt(TRY(model_.encode(prompt)), requests));
  transcript_.unfinished = requests.size();
  return requests;
}

Status Generation::add_prompt(const std::vector<TokenId>& prompt, std::vector<Request>& requests) {
  const Job& job = transcript_.job;
  const int context = model_.limits.context;
  if (std::ssize(prompt) > context) {
    // Anthropic's agents shorten their conversation when they see the first of these words.
    return fail(ErrorKind::context_length, "the prompt is too long: {} tokens > {} maximum; shorten it{}",
                prompt.size(), context, context < model_.max_context ? ", or start the server with a larger -c" : "");
  }
  TRY(check_prompt(prompt, context));
  if (static_cast<int64_t>((transcript_.account.prompt_tokens + prompt.size()) * job.choices) > kMostJobTokens) {
    return fail(ErrorKind::bad_input, "the prompts times n are over the limit of {} tokens; send several requests",
                kMostJobTokens);
  }
  transcript_.account.prompt_tokens += std::ssize(prompt);

  for (int choice = 0; choice < job.choices; ++choice) {
    Request& request = requests.emplace_back(job.settings);
    request.prompt = prompt;
    request.sampling.choice = choice;
    if (grammar_) request.constraint = follow(*grammar_);
    request.max_tokens = std::max(request.max_tokens, 1);  // one that was not asked for is dropped
    request.scored_tokens = job.echo && job.logprobs ? static_cast<int>(prompt.size()) - 1 : 0;

    Completion& completion = transcript_.completions.emplace_back();
    completion.prompt_tokens = static_cast<int>(prompt.size());
    Reading& reading = readings_.emplace_back(Reading{ReplyParser(options_)});
    if (model_.tokenizer) {
      reading.decoder.emplace(*model_.tokenizer, DecodeOptions{.continues_prompt = !job.chat || job.chat->continues});
    }
    if (job.echo) echo(prompt, completion);
  }
  return {};
}

Token Generation::token_of(TokenId id, std::string text) const {
  const bool wants_bytes = transcript_.job.logprobs && model_.tokenizer;
  return {.id = id, .bytes = wants_bytes ? bytes_of(*model_.tokenizer, id) : "", .text = std::move(text)};
}

void Generation::score(const Event& event, Token& token) const {
  token.logprob = event.logprob;
  for (const Alternative& alternative : event.alternatives) {
    token.alternatives.push_back(token_of(alternative.token));
    token.alternatives.back().logprob = alternative.logprob;
  }
}

void Generation::echo(const std::vector<TokenId>& prompt, Completion& completion) const {
  std::optional<StreamDecoder> decoder;
  if (model_.tokenizer) decoder.emplace(*model_.tokenizer);
  std::string& text = completion.blocks.emplace_back().text;
  for (const TokenId& id : prompt) {
    const bool has_text = decoder && (&id != &prompt.front() || id != model_.tokenizer->bos());
    const Token token = token_of(id, has_text ? decoder->push(id) : "");
    text += token.text;
    if (transcript_.job.logprobs) completion.tokens.push_back(token);
  }
}

Outcome<void> Generation::advance(Clock::duration patience, Listener& listener) {
  return ticket_->wait(patience).map([&](const std::vector<Report>& reports) {
    for (const Report& report : reports) take(report, listener);
  });
}

void Generation::take(const Report& report, Listener& listener) {
  const Job& job = transcript_.job;
  const Event& event = report.event;
  Completion& completion = transcript_.completions[report.request];
  Reading& reading = readings_[report.request];
  if (completion.ending != Ending::none) return;  // the engine had run ahead of a stop string
  if (!report.drawn) return score(event, completion.tokens[++reading.scored]);

  count(report);
  const Finish finish = job.settings.max_tokens == 0 ? Finish::max_tokens : event.finish;
  if (job.settings.max_tokens > 0) {
    ++completion.drawn;
    ++transcript_.account.generated_tokens;
  }
  if (job.settings.max_tokens > 0 && finish != Finish::stop_token) {
    const std::string text = decode(event.token, reading);
    if (job.logprobs || job.lists_tokens) score(event, completion.tokens.emplace_back(token_of(event.token, text)));
    write(report.request, reading.parser.push(text), listener);
    const bool reasons = !completion.blocks.empty() && completion.blocks.back().kind == Piece::Kind::reasoning;
    transcript_.account.reasoning_tokens += reasons ? 1 : 0;
  }
  if (finish != Finish::none || reading.parser.stopped()) end(report, finish, listener);
  listener.stepped(report.request);
}

void Generation::count(const Report& report) {
  JobAccount& account = transcript_.account;
  if (const auto before = std::exchange(readings_[report.request].last_token, report.time)) {
    ++account.decode_rows;
    account.decode_seconds += seconds_between(*before, report.time);
    return;
  }
  account.prefill_rows += report.account.prompt_tokens - report.account.reused_tokens;
  account.prefill_seconds += seconds_between(report.started, report.time);
  if (report.request % transcript_.job.choices == 0) account.reused_tokens += report.account.reused_tokens;
  if (!account.first_token_seconds) {
    account.queue_seconds = seconds_between(arrival_, report.started);
    account.first_token_seconds = seconds_between(arrival_, report.time);
  }
}

std::string Generation::decode(TokenId id, Reading& reading) const {
  if (!reading.decoder) return {};
  const Tokenizer& tokenizer = *model_.tokenizer;
  if (tokenizer.is_special(id) && !options_->format.reads(tokenizer.spelling(id))) return {};
  return reading.decoder->push(id);
}

void Generation::write(int index, const std::vector<Piece>& pieces, Listener& listener) {
  std::vector<Block>& blocks = transcript_.completions[index].blocks;
  for (const auto& [kind, text] : pieces) {
    const bool is_call = kind == Piece::Kind::call;
    if (is_call || (kind != Piece::Kind::arguments && (blocks.empty() || blocks.back().kind != kind))) {
      if (!blocks.empty()) listener.closed(index, blocks.back());
      blocks.push_back(is_call ? Block{kind, "", text, random_id(kCallIdLength)} : Block{kind});
      listener.opened(index, blocks.back());
    }
    if (is_call) continue;
    blocks.back().text += text;
    listener.grew(index, blocks.back(), text);
  }
}

void Generation::end(const Report& report, Finish finish, Listener& listener) {
  const int index = report.request;
  transcript_.account.preemptions += report.account.preemptions;
  transcript_.account.drafted_tokens += report.account.drafted_tokens;
  transcript_.account.accepted_tokens += report.account.accepted_tokens;
  ticket_->cancel(index);
  Completion& completion = transcript_.completions[index];
  Reading& reading = readings_[index];
  if (reading.decoder) write(index, reading.parser.push(reading.decoder->finish()), listener);
  write(index, reading.parser.finish(), listener);
  completion.ending = ending_of(completion, reading.parser, finish);
  if (completion.ending == Ending::stop_string) completion.stop_string = *reading.parser.stop_string();
  if (completion.ending == Ending::context_full) {
    transcript_.job.notes.push_back(
        formatted("a reply is cut short, because the context of {} tokens is full", model_.limits.context));
  }
  --transcript_.unfinished;
  if (!completion.blocks.empty()) listener.closed(index, completion.blocks.back());
}

}  // namespace lanefold::server
