#include "checkpoint/hub/hub.h"
#include "cli/commands.h"
#include "cli/generator.h"
#include "cli/input.h"

namespace lanefold {

Status generate_command(CommandLine& line) {
  std::string name;
  TextFlags input;
  GenerationFlags flags;
  line.model(name);
  input.declare(line);
  flags.declare(line);
  TRY(line.parse());
  TRY(input.check(line));

  const Target target = TRY(flags.device.resolve());
  const std::string text = TRY(input.read());
  TRY(refuse_empty(text));
  const std::filesystem::path folder = TRY(resolve_model(name, Need::everything));
  const Model model = TRY(Model::open(folder));
  const Tokenizer tokenizer = TRY(Tokenizer::load(folder));
  const std::vector<TokenId> prompt = TRY(input.encode(tokenizer, text));
  Generator generator = TRY(Generator::open(folder, model, tokenizer, target, flags, Mode::completion, prompt.size()));
  TRY(generator.reply(prompt));
  return {};
}

}  // namespace lanefold
