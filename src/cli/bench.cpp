#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/commands.h"
#include "cli/draft_flags.h"
#include "cli/output.h"
#include "cli/setup.h"
#include "cli/stopwatch.h"
#include "engine/runner.h"

namespace lanefold {
namespace {

constexpr int kMostStreams = 256;  // half the smallest row budget, so that prompts still advance beside decoding
constexpr int kMostRepetitions = 1000;

struct Settings {
  int prompt = 512;
  int decode = 128;
  int depth = 0;
  int batch = 1;
  int repetitions = 3;
  DraftChoice draft;

  /// A stream needs a token to start from, even at depth 0.
  int stream_prompt() const { return std::max(depth, 1); }
};

/// The bytes of matrices, states, keys and values that decoding reads.
class Traffic {
 public:
  explicit Traffic(const Binding& binding) {
    const Program& program = binding.program;
    std::set<WeightId> matrices;
    for (const Op& op : program.ops()) {
      if (std::holds_alternative<Embed>(op)) continue;  // it reads one row of its table
      const auto* mixture = std::get_if<FusedMoe>(&op);
      const int chosen = mixture != nullptr ? program[mixture->choices].width : 1;
      for (const WeightId id : operands_of(op).matrices) {
        if (!matrices.insert(id).second) continue;
        const double experts = program[id].experts();
        const double share_read = 1 - std::pow(1 - chosen / experts, binding.limits.sequences);  // if chosen at random
        step_bytes_ +=
            static_cast<size_t>(share_read * experts * static_cast<double>(binding.packings[index_of(id)].bytes));
      }
      if (const auto* attention = std::get_if<PagedAttention>(&op)) {
        const Scoring& scoring = attention->scoring;
        token_bytes_[scoring.window > 0 ? scoring.window : kUnlimited] +=
            2 * size_of(program.operand_type()) * program[scoring.cache].width();
      }
    }
    step_bytes_ += binding.slot_bytes() * binding.limits.sequences;
  }

  /// For `steps` steps of streams whose first step sees these numbers of tokens.
  size_t bytes(const std::map<RequestId, int>& lengths, int steps) const {
    size_t total = step_bytes_ * steps;
    for (const auto& [stream, length] : lengths) {
      for (int step = 0; step < steps; ++step) {
        for (const auto& [window, bytes] : token_bytes_) total += bytes * std::min(length + step, window);
      }
    }
    return total;
  }

 private:
  size_t step_bytes_ = 0;
  std::map<int, size_t> token_bytes_;  // by window, over all layers that have it
};

struct Sample {
  double tokens_per_second = 0;
  double gigabytes_per_second = 0;
  double step_milliseconds = 0;  // without the drafter's
};

Result<Runner::Progress> checked_step(Runner& runner) {
  const Runner::Progress progress = TRY(runner.step());
  for (const Event& event : progress.events) TRY(check(event.finish));
  return progress;
}

/// Gives the tokens read.
Result<int> complete(Runner& runner, Request request) {
  TRY(runner.submit(std::move(request)));
  int rows = 0;
  while (!runner.idle()) rows += TRY(checked_step(runner)).rows;
  return rows;
}

/// Only the depth comes from the prefix cache, since each `run` has another text after it.
Result<Sample> time_prefill(Runner& runner, const Settings& settings, int vocabulary, int run) {
  const bool deep = settings.depth > 0;
  std::vector<TokenId> prompt = seeded_tokens(settings.depth, vocabulary, 0);
  if (deep) TRY(complete(runner, {.prompt = prompt, .max_tokens = 1, .keep_prefix = true}));
  std::ranges::copy(seeded_tokens(settings.prompt, vocabulary, run), std::back_inserter(prompt));
  const Stopwatch watch;
  const int rows = TRY(complete(runner, {.prompt = std::move(prompt), .max_tokens = 1, .keep_prefix = deep}));
  return Sample{rows / watch.seconds()};
}

/// Timing starts once every stream has read its prompt, by when the first ones are a few tokens further on.
Result<Sample> time_decode(Runner& runner, const Settings& settings, int vocabulary, const Traffic& traffic) {
  for (int stream = 0; stream < settings.batch; ++stream) {
    TRY(runner.submit({.prompt = seeded_tokens(settings.stream_prompt(), vocabulary, stream + 1),
                       .keep_prefix = settings.depth > 0}));
  }
  std::map<RequestId, int> lengths;
  while (std::ssize(lengths) < settings.batch) {
    for (const Event& event : TRY(checked_step(runner)).events) {
      ++lengths.try_emplace(event.request, settings.stream_prompt()).first->second;
    }
  }
  const Stopwatch watch;
  double tokens = 0;
  double drafter_seconds = 0;
  int steps = 0;
  for (; tokens < 1.0 * settings.decode * settings.batch && !runner.idle(); ++steps) {
    const Runner::Progress progress = TRY(checked_step(runner));
    tokens += progress.events.size();
    drafter_seconds += progress.drafter_seconds;
  }
  const double seconds = watch.seconds();
  for (const auto& [stream, length] : lengths) runner.cancel(stream);
  return Sample{tokens / seconds, traffic.bytes(lengths, steps) / seconds / 1e9, (seconds - drafter_seconds) / steps * 1e3};
}

/// The median of the repetitions that follow one for warming up.
Result<Sample> median_of(int repetitions, const std::function<Result<Sample>()>& measure) {
  TRY(measure());
  std::vector<Sample> samples(repetitions);
  for (Sample& sample : samples) sample = TRY(measure());
  std::ranges::sort(samples, {}, &Sample::tokens_per_second);
  const Sample& low = samples[(repetitions - 1) / 2];
  const Sample& high = samples[repetitions / 2];
  return Sample{(low.tokens_per_second + high.tokens_per_second) / 2,
                (low.gigabytes_per_second + high.gigabytes_per_second) / 2, (low.step_milliseconds + high.step_milliseconds) / 2};
}

Workload workload_for(const Settings& settings, BackendKind kind) {
  const int streams = settings.decode > 0 ? settings.batch : 1;
  const int64_t stream_tokens = int64_t{streams} * settings.stream_prompt();
  Workload workload{.sequences = streams,
                    .prompt_tokens = std::max<int>(settings.prompt, std::min<int64_t>(stream_tokens, kMostTokens)),
                    .keeps_prefix = settings.depth > 0, .draft = settings.draft};
  const int rows = limits_for(workload, kind, kMostTokens).rows;
  // The first stream decodes during the steps in which the others read their prompts.
  const int share = std::max(std::min(rows / kShareBesideStreams, rows - streams), 1);
  const int64_t lead = streams > 1 ? divide_up<int64_t>(stream_tokens, share) + 2 * int64_t{streams} : 0;
  const int decode_end = settings.decode > 0 ? settings.stream_prompt() + lead + settings.decode : 0;
  workload.context = std::max(settings.depth + settings.prompt, decode_end);
  return workload;
}

Status print_figures(const Settings& settings, const std::optional<Sample>& prefill,
                     const std::optional<Sample>& decode) {
  const std::string depth = settings.depth > 0 ? formatted(" at depth {}", settings.depth) : "";
  const std::string streams = settings.batch > 1 ? formatted(", {} streams", settings.batch) : "";
  Table table;
  if (prefill) {
    table.push_back(
        {formatted("prefill {}{}", settings.prompt, depth), formatted("{:9.1f} tok/s", prefill->tokens_per_second)});
  }
  if (decode) {
    table.push_back({formatted("decode {}{}{}", settings.decode, depth, streams),
                     formatted("{:9.1f} tok/s", decode->tokens_per_second),
                     formatted("{:.1f} GB/s", decode->gigabytes_per_second)});
  }
  return print_table(table);
}

}  // namespace

Status bench_command(CommandLine& line) {
  WeightFlags weights;
  DeviceFlags device;
  DraftFlags draft;
  Settings settings;
  bool json = false;
  weights.declare(line);
  line.number("-p,--n-prompt", settings.prompt, Range{0, kMostTokens}, "Tokens to prefill; 0 skips it (default 512)");
  line.number("-n,--n-gen", settings.decode, Range{0, kMostTokens}, "Steps to decode; 0 skips it (default 128)");
  line.number("-d,--depth", settings.depth, Range{0, kMostTokens}, "Tokens already in the context (default 0)");
  line.number("--batch", settings.batch, Range{1, kMostStreams}, "Streams that decode together (default 1)");
  line.number("-r,--repetitions", settings.repetitions, Range{1, kMostRepetitions}, "Timed runs (default 3)");
  draft.declare(line, "off");
  device.declare(line);
  line.flag("--json", json, "Print JSON");
  TRY(line.parse());
  TRY(weights.check(line, true));
  if (settings.prompt == 0 && settings.decode == 0) return line.misuse("-p 0 with -n 0 leaves nothing to time");

  const Target target = TRY(device.resolve());
  const Model model = TRY(weights.open());
  settings.draft = TRY(draft.resolve());
  const Workload workload = workload_for(settings, target.device.kind);
  if (*workload.context > model.max_context()) {
    return fail(ErrorKind::context_length,
                "this needs a context of {} tokens and the model's is {}; lower -p, -n or --depth", *workload.context,
                model.max_context());
  }
  Blueprint binding = TRY(bind_and_report(model, target, workload));
  const Traffic traffic(binding);
  Runner runner = TRY(Runner::load(std::move(binding)));

  std::optional<Sample> prefill;
  std::optional<Sample> decode;
  if (settings.prompt > 0) {
    int run = 0;
    prefill = TRY(median_of(settings.repetitions, [&] { return time_prefill(runner, settings, model.vocabulary(), ++run); }));
  }
  if (settings.decode > 0) {
    decode = TRY(
        median_of(settings.repetitions, [&] { return time_decode(runner, settings, model.vocabulary(), traffic); }));
  }
  if (!json) return print_figures(settings, prefill, decode);
  return print_json({{"model", weights.name()},
                     {"device", target.device.id},
                     {"device_name", target.device.name},
                     {"threads", target.device.kind == BackendKind::cpu ? Json(target.device.units) : Json()},
                     {"prefill_tokens", settings.prompt},
                     {"decode_tokens", settings.decode},
                     {"depth", settings.depth},
                     {"batch", settings.batch},
                     {"repetitions", settings.repetitions},
                     {"prefill_tok_s", prefill ? Json(prefill->tokens_per_second) : Json()},
                     {"decode_tok_s", decode ? Json(decode->tokens_per_second) : Json()},
                     {"decode_step_ms", decode ? Json(decode->step_milliseconds) : Json()},
 {"decode_gb_s", decode ? Json(decode->gigabytes_per_second) : Json()}});
}

}  // namespace lanefold
