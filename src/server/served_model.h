#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hardware/device.h"
#include "server/job.h"
#include "text/grammar/grammar.h"
#include "text/template/chat_template.h"
#include "text/tokenizer/tokenizer.h"

namespace lanefold::server {

/// The variables that tell a template whether the model is to think.
Json thinking_variables(bool on);

/// A chat template, and what trying it has shown.
struct ChatStyle {
  /// `defaults` is an object of variables, which a request's own override. It may be null.
  ChatStyle(ChatTemplate given, std::shared_ptr<const Json> defaults);

  ChatTemplate chat_template;
  std::shared_ptr<const Json> variables;
  ReplyFormat format;
  bool explains_tools = false;  // the template knows none, so explained_tools.h stands in
  bool switches_thinking = false;
  bool takes_effort = false;
};

/// A port that a model's plan uses, and the sizes of the steps that it serves.
struct BoundPort {
  std::string_view op;
  std::string_view port;
  int fewest_rows = 1;
  int most_rows = 1;
};

/// All that requests need of a model but its weights. Any number of threads may use it at once.
struct ServedModel {
  std::string name;
  std::string family;
  Device device;
  Limits limits;
  uint64_t memory_bytes = 0;
  int max_context = 0;
  std::optional<std::string> drafter;
  std::vector<BoundPort> ports;
  Defaults defaults;
  std::optional<Tokenizer> tokenizer;  // a shape with random weights has none
  std::optional<ChatStyle> style;
  std::shared_ptr<const Grammars> grammars;  // if it has a tokenizer

  Result<Tokenizer> need_tokenizer() const;
  /// Renders the job's chat. It adds to the job's notes, and to its fields that had no effect.
  Result<Prompt> render(Job& job) const;
  Result<std::vector<TokenId>> encode(const RawPrompt& prompt) const;
};

}  // namespace lanefold::server
