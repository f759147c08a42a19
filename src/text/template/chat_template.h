#pragma once

#include <ctime>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/log.h"
#include "base/result.h"
#include "text/prompt.h"

namespace lanefold {

struct ChatMessage {
  std::string role;
  std::string content;
};

struct ChatOptions {
  bool add_generation_prompt = true;
  /// An array of tool descriptions.
  const Json* tools = nullptr;
  /// An object of further variables for the template, such as `enable_thinking`.
  const Json* variables = nullptr;
  /// What `strftime_now` formats; by default the present.
  std::optional<std::time_t> now;
  /// Hears one sentence for each way in which messages were rewritten to suit a strict template.
  std::function<void(std::string_view)> on_fold = log_note;
};

/// Turns a conversation into a prompt, as transformers' apply_chat_template does. Copies are cheap, and any number of
/// threads may render at once.
class ChatTemplate {
 public:
  /// From the name of a variable, such as `bos_token`, to the token's text.
  using SpecialTokens = std::map<std::string, std::string>;

  /// Gives nothing if the checkpoint has no template. `default_tokens` hold where its files name none: transformers
  /// takes those from the tokenizer's class, so pass the tokenizer's BOS and EOS.
  static Result<std::optional<ChatTemplate>> load(const std::filesystem::path& folder,
                                                  SpecialTokens default_tokens = {});

  /// `source_for_tools`, unless it is empty, serves the requests that have tools.
  static Result<ChatTemplate> from_source(std::string_view source, const SpecialTokens& special_tokens = {},
                                          std::string_view source_for_tools = {});

  /// `messages` is an array of objects. The prompt holds any BOS that the model wants, so encode it without adding one.
  Result<Prompt> render(const Json& messages, const ChatOptions& options = {}) const;
  Result<Prompt> render(std::span<const ChatMessage> messages, const ChatOptions& options = {}) const;

 private:
  struct Parts;
  explicit ChatTemplate(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

}  // namespace lanefold
