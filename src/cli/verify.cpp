#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/setup.h"
#include "ops/reference.h"
#include "plan/plan.h"

namespace lanefold {
namespace {

/// A sound device's error and the rounded reference's are two draws of the same rounding noise, so their ratio is
/// near 1. A wrong kernel's is in the tens or hundreds.
constexpr double kAllowedMultiple = 3;
constexpr int kMostVerified = 512;  // the reference keeps every activation in f64
constexpr int kMostRedraws = 3;

using Logits = std::vector<double>;  // [position][token]

/// `count` tokens from `first`, each with an output.
Batch batch_of(std::span<const TokenId> tokens, int first, int count) {
  std::vector<int> pages(divide_up(first + count, kPageTokens));
  std::iota(pages.begin(), pages.end(), 0);
  Batch batch;
  batch.add_sequence(tokens.subspan(first, count), first, pages);
  for (int row = 0; row < count; ++row) batch.add_output(row, {});
  return batch;
}

/// The first `prompt` tokens in as few steps as the plan allows, and the rest one at a time.
Result<Logits> device_logits(Plan& plan, std::span<const TokenId> tokens, int prompt) {
  Logits logits;
  for (int first = 0; first < std::ssize(tokens);) {
    const int count = std::clamp(prompt - first, 1, plan.binding().limits.outputs);
    TRY(plan.run(batch_of(tokens, first, count)));
    const std::vector<float> rows = TRY(plan.read(plan.binding().program.results().logits, count));
    logits.insert(logits.end(), rows.begin(), rows.end());
    first += count;
  }
  return logits;
}

Reference::Rounding rounding_of(BackendKind kind) {
  switch (kind) {
    case BackendKind::cpu: return Reference::Rounding::int8_inputs;
    case BackendKind::cuda:
    case BackendKind::rocm:
    case BackendKind::metal: return Reference::Rounding::as_declared;
  }
  __builtin_unreachable();
}

/// The device's logits beside those of the reference, exact and rounded. Errors are root mean squares.
class Comparison {
 public:
  Comparison(const Program& program, BackendKind kind, std::span<const TokenId> tokens, Logits found)
      : found_(std::move(found)),
        positions_(static_cast<int>(tokens.size())),
        logits_(program.results().logits),
        exact_(program, Reference::Rounding::none),
        rounded_(program, rounding_of(kind)) {
    const Batch batch = batch_of(tokens, 0, positions_);
    exact_.run(batch);
    rounded_.run(batch);
  }

  double device_error(int begin, int end) { return error_of(found_, begin, end); }
  /// Over all positions, since that of a few decode steps alone would be a noisy yardstick.
  double rounding_error() { return error_of(rounded_.all(logits_), 0, positions_); }

  /// The position at which the device first strays, if either of two experts would be right there.
  std::optional<int> tie_where_device_strays() {
    const double allowed = kAllowedMultiple * rounding_error();
    int position = 0;
    while (position < positions_ && device_error(position, position + 1) <= allowed) ++position;
    return position < positions_ && exact_.nearly_ties(position, rounded_) ? std::optional(position) : std::nullopt;
  }

 private:
  double error_of(std::span<const double> logits, int begin, int end) {
    const std::span<const double> exact = exact_.all(logits_);
    const size_t width = exact.size() / positions_;
    double sum = 0;
    for (size_t i = begin * width; i < end * width; ++i) sum += (logits[i] - exact[i]) * (logits[i] - exact[i]);
    return std::sqrt(sum / static_cast<double>((end - begin) * width));
  }

  Logits found_;
  int positions_;
  ValueId logits_;
  Reference exact_;
  Reference rounded_;
};

struct Phase {
  std::string name;
  int tokens = 0;
  double error = 0;

  bool passes(double rounding_error) const {
    return std::isfinite(rounding_error) && error <= kAllowedMultiple * rounding_error;
  }
};

Status report(std::span<const Phase> phases, double rounding_error, const Device& device, bool json) {
  const auto passes = [&](const Phase& phase) { return phase.passes(rounding_error); };
  const auto failed = std::ranges::find_if_not(phases, passes);
  Json summary{{"device", device.id},
               {"passed", failed == phases.end()},
               {"rounding_error", rounding_error},
               {"allowed_multiple", kAllowedMultiple}};
  Table table{{"PHASE", "TOKENS", "DEVICE ERROR", "ROUNDING ERROR", "RATIO", "RESULT"}};
  for (const Phase& phase : phases) {
    summary[phase.name] = {{"tokens", phase.tokens}, {"device_error", phase.error}};
    table.push_back({phase.name, std::to_string(phase.tokens), formatted("{:.2e}", phase.error),
                     formatted("{:.2e}", rounding_error), formatted("{:.2f}", phase.error / rounding_error),
                     formatted("{} (a ratio up to {} passes)", passes(phase) ? "pass" : "FAIL", kAllowedMultiple)});
  }
  TRY(json ? print_json(summary) : print_table(table));
  if (failed == phases.end()) return {};
  return fail(ErrorKind::system,
              "the {} logits on {} are off by {:.2e} where rounding explains {:.2e}; turn ports off with "
              "LANEFOLD_DISABLE to find the faulty one",
              failed->name, device.id, failed->error, rounding_error);
}

}  // namespace

Status verify_command(CommandLine& line) {
  WeightFlags weights;
  DeviceFlags device;
  int prompt = 20;  // more than a page
  int decode = 4;
  bool json = false;
  weights.declare(line);
  line.number("-p,--n-prompt", prompt, Range{1, kMostVerified}, "Tokens to prefill (default 20)");
  line.number("-n,--n-gen", decode, Range{1, kMostVerified}, "Steps to decode after them (default 4)");
  device.declare(line);
  line.flag("--json", json, "Print JSON");
  TRY(line.parse());
  TRY(weights.check(line, true));

  const Target target = TRY(device.resolve());
  const Model model = TRY(weights.open());
  const Workload workload{.context = prompt + decode, .prompt_tokens = prompt, .scores = true};
  const std::unique_ptr<Plan> plan = TRY(Plan::load(TRY(bind_and_report(model, target, workload))));
  const int positions = prompt + decode;
  std::vector<TokenId> tokens = seeded_tokens(positions, model.vocabulary(), 0);
  for (int redraws = 0;; ++redraws) {
    Logits found = TRY(device_logits(*plan, tokens, prompt));
    log_status("running the f64 reference on the CPU, which is slow");
    Comparison comparison(plan->binding().program, target.table->kind, tokens, std::move(found));
    const std::array phases{Phase{"prefill", prompt, comparison.device_error(0, prompt)},
                            Phase{"decode", decode, comparison.device_error(prompt, positions)}};
    const double rounding_error = comparison.rounding_error();
    const bool passed = std::ranges::all_of(phases, [&](const Phase& phase) { return phase.passes(rounding_error); });
    const std::optional<int> tie = comparison.tie_where_device_strays();
    if (passed || !tie || redraws == kMostRedraws) return report(phases, rounding_error, target.device, json);
    log_note(formatted("the logits part at position {}, where two experts nearly tie; drawing that token again", *tie));
    tokens[*tie] = seeded_tokens(1, model.vocabulary(), redraws + 1).front();
  }
}

}  // namespace lanefold
