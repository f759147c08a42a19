#include <unistd.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "checkpoint/hub/hub.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/output.h"
#include "cli/setup.h"
#include "engine/model_text.h"
#include "engine/runner.h"

namespace lanefold {
namespace {

struct Score {
  double logprob = 0;
  size_t tokens = 0;

  double perplexity() const { return std::exp(-logprob / static_cast<double>(tokens)); }
};

/// Consecutive windows that share nothing, except that each repeats the BOS that the text begins with, if any.
std::vector<std::vector<TokenId>> windows_of(std::span<const TokenId> tokens, int context, std::optional<TokenId> bos) {
  const std::span<const TokenId> lead = tokens.first(tokens.front() == bos ? 1 : 0);
  const size_t stride = context - lead.size();
  std::vector<std::vector<TokenId>> windows;
  for (size_t first = lead.size(); first < tokens.size(); first += stride) {
    const std::span<const TokenId> body = tokens.subspan(first, std::min(stride, tokens.size() - first));
    std::vector<TokenId> window(lead.begin(), lead.end());
    window.insert(window.end(), body.begin(), body.end());
    if (window.size() > 1) windows.push_back(std::move(window));
  }
  return windows;
}

/// Scores every token of the window but the first.
Status add_window(Runner& runner, const std::vector<TokenId>& window, Score& score) {
  TRY(runner.submit({.prompt = window, .max_tokens = 0, .scored_tokens = static_cast<int>(window.size()) - 1}));
  while (!runner.idle()) {
    for (const Event& event : TRY(runner.step()).events) {
      TRY(check(event.finish));
      score.logprob += event.logprob;
      ++score.tokens;
    }
  }
  return {};
}

}  // namespace

Status perplexity_command(CommandLine& line) {
  std::string name;
  TextFlags input;
  std::optional<int> context;
  std::string quantize;
  DeviceFlags device;
  bool json = false;
  line.model(name);
  input.declare(line);
  declare_context(line, context);
  declare_quantize(line, quantize);
  device.declare(line);
  line.flag("--json", json, "Print JSON");
  TRY(line.parse());
  TRY(input.check(line));
  if (context == 1) return line.misuse("-c 1 leaves no token to score, so give 2 or more");

  const Target target = TRY(device.resolve());
  const std::string text = TRY(input.read());
  const std::filesystem::path path = TRY(resolve_model(name, Need::everything));
  const Model model = TRY(Model::open(path, quantize));
  const Tokenizer tokenizer = TRY(load_tokenizer(path));
  const std::vector<TokenId> tokens = TRY(input.encode(tokenizer, text));
  const auto size = static_cast<int>(tokens.size());
  if (std::min(size, model.max_context()) < 2) {
    return fail(ErrorKind::bad_input, "the text has {}, and a score needs at least 2; give a longer text",
                counted(size, "token"));
  }
  Blueprint binding =
      TRY(bind_and_report(model, target, {.context = context, .longest = size, .prompt_tokens = size, .scores = true}));
  const int window_size = binding.limits.context;
  Runner runner = TRY(Runner::load(std::move(binding)));

  const std::vector<std::vector<TokenId>> windows = windows_of(tokens, window_size, tokenizer.bos());
  Score score;
  for (size_t i = 0; i < windows.size(); ++i) {
    TRY(add_window(runner, windows[i], score));
    if (i + 1 < windows.size() && isatty(STDERR_FILENO) != 0) {
      log_status(formatted("window {} of {}: {:.4f} so far", i + 1, windows.size(), score.perplexity()));
    }
  }
  if (!json) {
    return print(formatted("perplexity {:.4f} over {} in {} of up to {}\n", score.perplexity(),
                           counted(score.tokens, "token"), counted(windows.size(), "window"), window_size));
  }
  return print_json({{"perplexity", score.perplexity()},
                     {"scored_tokens", score.tokens},
                     {"windows", windows.size()},
                     {"context", window_size},
                     {"device", target.device.id}});
}

}  // namespace lanefold
