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

Logits reference_logits(const Program& program, std::span<const TokenId> tokens, Reference::Rounding rounding) {
  Reference reference(program, rounding);
  reference.run(batch_of(tokens, 0, static_cast<int>(tokens.size())));
  const std::span<const double> logits = reference.all(program.results().logits);
  return {logits.begin(), logits.end()};
}

double root_mean_square_error(const Logits& logits, const Logits& exact, size_t begin, size_t end) {
  double sum = 0;
  for (size_t i = begin; i < end; ++i) sum += (logits[i] - exact[i]) * (logits[i] - exact[i]);
  return std::sqrt(sum / static_cast<double>(end - begin));
}

struct Phase {
  std::string name;
  int tokens = 0;
  double error = 0;
};

Status report(std::span<const Phase> phases, double rounding_error, const Device& device, bool json) {
  const auto passes = [&](const Phase& phase) {
    return std::isfinite(rounding_error) && phase.error <= kAllowedMultiple * rounding_error;
  };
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
  const std::vector<TokenId> tokens = seeded_tokens(prompt + decode, model.vocabulary(), 0);
  const Logits found = TRY(device_logits(*plan, tokens, prompt));

  log_status("running the f64 reference on the CPU, which is slow");
  const Logits exact = reference_logits(plan->binding().program, tokens, Reference::Rounding::none);
  const Logits rounded = reference_logits(plan->binding().program, tokens, rounding_of(target.table->kind));
  const size_t boundary = static_cast<size_t>(prompt) * model.vocabulary();
  const std::array phases{Phase{"prefill", prompt, root_mean_square_error(found, exact, 0, boundary)},
                          Phase{"decode", decode, root_mean_square_error(found, exact, boundary, exact.size())}};
  // Over all positions, since that of a few decode steps alone would be a noisy yardstick.
  return report(phases, root_mean_square_error(rounded, exact, 0, exact.size()), target.device, json);
}

}  // namespace lanefold
