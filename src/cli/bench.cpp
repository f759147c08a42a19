#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/stopwatch.h"
#include "cli/commands.h"
#include "cli/draft_flags.h"
#include "cli/output.h"
#include "cli/profile.h"
#include "cli/setup.h"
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
  bool profiles = false;
  DraftChoice draft;

  /// A stream needs a token to start from, even at depth 0.
  int stream_prompt() const { return std::max(depth, 1); }
};

/// The bytes that a plain step reads, for streams of these lengths with `further` tokens more.
double step_bytes(const Binding& binding, const std::map<RequestId, int>& lengths, int further) {
  Batch batch;
  for (const auto& [stream, length] : lengths) {
    batch.sequences.push_back({static_cast<int>(batch.rows.size()), 1});
    batch.rows.push_back({.position = length + further - 1});
  }
  double bytes = 0;
  for (const Op& op : binding.program.ops())
    bytes += work_of(binding, op, static_cast<int>(lengths.size()), batch).bytes;
  return bytes;
}

/// A loaded model, and what is to be timed.
struct Bench {
  Settings settings;
  Runner runner;
  int prefills = 0;
  Profile* profile = nullptr;  // of the timed steps

  const Binding& binding() const { return runner.plan().binding(); }
  int vocabulary() const { return binding().limits.vocabulary; }
};

struct Sample {
  double tokens_per_second = 0;
  double gigabytes_per_second = 0;
  double step_milliseconds = 0;  // without the drafter's
};

Result<Runner::Progress> checked_step(Runner& runner, Profile* profile = nullptr) {
  const auto profiled = [&](const Batch& batch) { return profile->run(runner.plan(), batch); };
  const Runner::Progress progress = TRY(profile != nullptr ? runner.step(profiled) : runner.step());
  for (const Event& event : progress.events) TRY(check(event.finish));
  return progress;
}

/// Gives the tokens read.
Result<int> complete(Runner& runner, Request request, Profile* profile = nullptr) {
  TRY(runner.submit(std::move(request)));
  int rows = 0;
  while (!runner.idle()) rows += TRY(checked_step(runner, profile)).rows;
  return rows;
}

/// Only the depth comes from the prefix cache, since each run has another text after it.
Result<Sample> time_prefill(Bench& bench) {
  const Settings& settings = bench.settings;
  const bool deep = settings.depth > 0;
  std::vector<TokenId> prompt = seeded_tokens(settings.depth, bench.vocabulary(), 0);
  if (deep) TRY(complete(bench.runner, {.prompt = prompt, .max_tokens = 1, .keep_prefix = true}));
  std::ranges::copy(seeded_tokens(settings.prompt, bench.vocabulary(), ++bench.prefills), std::back_inserter(prompt));
  const Stopwatch watch;
  const int rows =
      TRY(complete(bench.runner, {.prompt = std::move(prompt), .max_tokens = 1, .keep_prefix = deep}, bench.profile));
  return Sample{rows / watch.seconds()};
}

/// Timing starts once every stream has read its prompt, by when the first ones are a few tokens further on.
Result<Sample> time_decode(Bench& bench) {
  const Settings& settings = bench.settings;
  Runner& runner = bench.runner;
  for (int stream = 0; stream < settings.batch; ++stream) {
    TRY(runner.submit({.prompt = seeded_tokens(settings.stream_prompt(), bench.vocabulary(), stream + 1),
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
    const Runner::Progress progress = TRY(checked_step(runner, bench.profile));
    tokens += progress.events.size();
    drafter_seconds += progress.drafter_seconds;
  }
  const double seconds = watch.seconds();
  for (const auto& [stream, length] : lengths) runner.cancel(stream);
  const double bytes = steps * step_bytes(bench.binding(), lengths, steps / 2);
  return Sample{tokens / seconds, bytes / seconds / 1e9, (seconds - drafter_seconds) / steps * 1e3};
}

struct Figures : Sample {
  Profile profile;
};

/// The median of the repetitions that follow one for warming up. A profile takes two more, of which the first warms up.
Result<Figures> median_of(Result<Sample> (*measure)(Bench&), Bench& bench) {
  const int repetitions = bench.settings.repetitions;
  TRY(measure(bench));
  std::vector<Sample> samples(repetitions);
  for (Sample& sample : samples) sample = TRY(measure(bench));
  std::ranges::sort(samples, {}, &Sample::tokens_per_second);
  const auto median = [&](double Sample::* figure) {
    return (samples[(repetitions - 1) / 2].*figure + samples[repetitions / 2].*figure) / 2;
  };
  Figures figures{
      {median(&Sample::tokens_per_second), median(&Sample::gigabytes_per_second), median(&Sample::step_milliseconds)}};
  for (int run = 0; bench.settings.profiles && run < 2; ++run) {
    bench.profile = &(figures.profile = {});
    TRY(measure(bench));
  }
  bench.profile = nullptr;
  return figures;
}

Workload workload_for(const Settings& settings, BackendKind kind) {
  const int streams = settings.decode > 0 ? settings.batch : 1;
  const int64_t stream_tokens = int64_t{streams} * settings.stream_prompt();
  Workload workload{.sequences = streams,
                    .prompt_tokens = std::max<int>(settings.prompt, std::min<int64_t>(stream_tokens, kMostTokens)),
                    .keeps_prefix = settings.depth > 0,
                    .draft = settings.draft};
  const int rows = limits_for(workload, kind, kMostTokens).rows;
  // The first stream decodes during the steps in which the others read their prompts.
  const int share = std::max(std::min(rows / kShareBesideStreams, rows - streams), 1);
  const int64_t lead = streams > 1 ? divide_up<int64_t>(stream_tokens, share) + 2 * int64_t{streams} : 0;
  const int decode_end = settings.decode > 0 ? settings.stream_prompt() + lead + settings.decode : 0;
  workload.context = std::max(settings.depth + settings.prompt, decode_end);
  return workload;
}

Status print_figures(const Settings& settings, const std::optional<Figures>& prefill,
                     const std::optional<Figures>& decode, const std::optional<Peaks>& peaks) {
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
  TRY(print_table(table));
  if (peaks && prefill) TRY(prefill->profile.print("a step of prefill", *peaks));
  if (peaks && decode) TRY(decode->profile.print("a step of decode", *peaks));
  return {};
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
  line.flag("--profile", settings.profiles, "Also time each stage, and measure the device's peaks");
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
  std::optional<Peaks> peaks;
  if (settings.profiles) peaks = TRY(measure_peaks(binding));
  Bench bench{settings, TRY(Runner::load(std::move(binding)))};

  std::optional<Figures> prefill;
  std::optional<Figures> decode;
  if (settings.prompt > 0) prefill = TRY(median_of(time_prefill, bench));
  if (settings.decode > 0) decode = TRY(median_of(time_decode, bench));
  if (!json) return print_figures(settings, prefill, decode, peaks);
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
                     {"decode_gb_s", decode ? Json(decode->gigabytes_per_second) : Json()},
                     {"peak_gb_s", peaks ? Json(peaks->gigabytes_per_second) : Json()},
                     {"peak_tflop_s", peaks ? Json(peaks->teraflops) : Json()},
                     {"prefill_stages", peaks && prefill ? prefill->profile.to_json() : Json()},
                     {"decode_stages", peaks && decode ? decode->profile.to_json() : Json()}});
}

}  // namespace lanefold
