#include "checkpoint/hub/hub.h"
#include "cli/commands.h"
#include "cli/generator.h"
#include "cli/input.h"
#include "engine/model_text.h"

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
  const std::filesystem::path path = TRY(resolve_model(name, Need::everything));
  const Model model = TRY(Model::open(path, flags.quantize));
  const Tokenizer tokenizer = TRY(load_tokenizer(path));
  const std::vector<TokenId> prompt = TRY(input.encode(tokenizer, text));
  Generator generator = TRY(Generator::open(path, model, tokenizer, target, flags, Mode::completion, prompt.size()));
  TRY(generator.reply(prompt));
  return {};
}

}  // namespace lanefold
