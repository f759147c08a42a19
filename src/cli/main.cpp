#include <algorithm>
#include <array>
#include <csignal>
#include <exception>
#include <new>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/output.h"

namespace lanefold {
namespace {

constexpr int kRefused = 1;
constexpr int kMisused = 2;

struct Command {
  std::string_view name;
  std::string_view summary;
  Status (*run)(CommandLine& line);
};

constexpr std::array kCommands{
    Command{"run", "Chat with a model", run_command},
    Command{"serve", "Serve models over the OpenAI and Anthropic APIs, and in a web page", serve_command},
    Command{"generate", "Continue a text, with no chat template", generate_command},
    Command{"tokenize", "Print the token ids of a text", tokenize_command},
    Command{"perplexity", "Score how well a model predicts a text", perplexity_command},
    Command{"bench", "Time prefill and decode", bench_command},
    Command{"verify", "Compare a device's logits with the plain reference's", verify_command},
    Command{"devices", "List every device, usable or not, and why", devices_command},
    Command{"inspect", "Show a model's memory plan, without loading it", inspect_command},
    Command{"kernels", "Show the port tables, or what a model's ops bind to", kernels_command},
    Command{"families", "List the model families that can be loaded", families_command},

    Command{"pull", "Download a model, or update it", pull_command},
    Command{"list", "List this machine's models, and whether each would run", list_command},
    Command{"rm", "Delete a downloaded model", rm_command},
};

Status print_overview() {
  Table table;
  for (const Command& command : kCommands)
    table.push_back({"", std::string(command.name), std::string(command.summary)});
  TRY(print("lanefold runs large language models on the CPU or a GPU.\n\nUsage: lanefold COMMAND [ARGUMENTS]\n\n"));
  TRY(print_table(table));
  return print("\n`lanefold COMMAND --help` lists a command's options, and `lanefold --version` gives the version.\n");
}

int exit_code(const Status& status, int if_failed) {
  if (status) return 0;
  log_error(status.error().message);
  return if_failed;
}

int dispatch(std::span<char* const> arguments) {
  if (arguments.empty()) {
    return exit_code(fail(ErrorKind::bad_input, "no command is given; `lanefold --help` lists them"), kMisused);
  }
  const std::string_view name = arguments.front();
  if (name == "--help" || name == "-h" || name == "help") return exit_code(print_overview(), kRefused);
  if (name == "--version") return exit_code(print("lanefold " LANEFOLD_VERSION "\n"), kRefused);

  const auto* command = std::ranges::find(kCommands, name, &Command::name);
  if (command == kCommands.end()) {
    return exit_code(fail(ErrorKind::bad_input, "'{}' is not a command; `lanefold --help` lists them", name), kMisused);
  }
  CommandLine line(name, command->summary, arguments.subspan(1));
  const Status status = command->run(line);
  if (line.outcome() == CommandLine::Outcome::help_shown) return 0;
  return exit_code(status, line.outcome() == CommandLine::Outcome::misused ? kMisused : kRefused);
}

}  // namespace
}  // namespace lanefold

int main(int count, char** arguments) {
  // A closed pipe or a file-size limit then fails the write, which is reported like any other error.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return lanefold::dispatch({arguments + 1, arguments + count});
  } catch (const std::bad_alloc&) {
    lanefold::log_error("the machine is out of memory; close other programs, or use a smaller model");
  } catch (const std::exception& error) {
    lanefold::log_error(error.what());
  }
  return lanefold::kRefused;
}
