#include <nlohmann/json.hpp>

#include "checkpoint/hub/hub.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/output.h"
#include "engine/model_text.h"

namespace lanefold {

Status tokenize_command(CommandLine& line) {
  std::string model;
  TextFlags input;
  bool json = false;
  line.model(model);
  input.declare(line);
  line.flag("--json", json, "Print JSON");
  TRY(line.parse());
  TRY(input.check(line));

  const std::string text = TRY(input.read());
  const Tokenizer tokenizer = TRY(load_tokenizer(TRY(resolve_model(model, Need::all_but_weights))));
  const std::vector<TokenId> tokens = TRY(input.encode(tokenizer, text));
  return json ? print_json({{"tokens", tokens}}) : print(joined(tokens, " ") + "\n");
}

}  // namespace lanefold
