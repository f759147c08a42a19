#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <set>

#include "base/log.h"
#include "checkpoint/hub/hub.h"
#include "cli/commands.h"
#include "cli/generator.h"
#include "cli/input.h"
#include "cli/line_editor.h"
#include "cli/output.h"
#include "engine/model_text.h"

namespace lanefold {
namespace {

constexpr const char* kHelp = R"(/clear   forget the conversation
/exit    leave; so does Ctrl-D
/help    show this
"""      begin and end a message of several lines
Ctrl-C   stop the reply, or drop what is typed
)";

std::atomic<bool> interrupted;

/// From now on Ctrl-C only sets `interrupted`.
void catch_interrupts() {
  std::signal(SIGINT, [](int) { interrupted = true; });
}

std::string without_final_line_ends(std::string text) {
  text.erase(text.find_last_not_of("\r\n") + 1);
  return text;
}

/// PROMPT, and then whatever is piped in. Gives nothing if there is to be a chat on the terminal.
Result<std::optional<std::string>> only_message(const std::optional<std::string>& prompt) {
  if (isatty(STDIN_FILENO) != 0) return prompt;
  constexpr int kPatienceMilliseconds = 1000;
  if (pollfd input{.fd = STDIN_FILENO, .events = POLLIN}; poll(&input, 1, kPatienceMilliseconds) == 0) {
    log_note("waiting for piped input; if none is meant, add </dev/null to the command");
  }
  const std::string piped = without_final_line_ends(TRY(read_input("-")));
  const std::string typed = prompt.value_or("");
  return typed + (typed.empty() || piped.empty() ? "" : "\n\n") + piped;
}

/// The messages so far. Without a template there are none, and each message is a text to complete.
class Conversation {
 public:
  Conversation(Tokenizer tokenizer, std::optional<ChatTemplate> chat_template, std::optional<std::string> system)
      : tokenizer_(std::move(tokenizer)), template_(std::move(chat_template)), system_(std::move(system)) {
    clear();
  }

  bool has_turns() const { return messages_.size() > (system_ ? 1 : 0); }

  void clear() {
    messages_.clear();
    if (system_) messages_.push_back({"system", *system_});
  }

  void add_turn(const std::string& message, const std::string& reply) {
    if (template_) messages_.insert(messages_.end(), {{"user", message}, {"assistant", reply}});
  }

  Result<std::vector<TokenId>> prompt_with(const std::string& message) {
    if (!template_) return tokenizer_.encode(message, true);
    std::vector<ChatMessage> messages = messages_;
    messages.push_back({"user", message});
    const auto note_once = [this](std::string_view note) {
      if (notes_.emplace(note).second) log_note(note);
    };
    return tokenizer_.encode(TRY(template_->render(messages, {.on_fold = note_once})));
  }

 private:
  Tokenizer tokenizer_;
  std::optional<ChatTemplate> template_;
  std::optional<std::string> system_;
  std::vector<ChatMessage> messages_;
  std::set<std::string> notes_;
};

/// A message that is refused leaves the conversation as it was, and the chat goes on.
Status take_turn(const std::string& message, Conversation& conversation, Generator& generator) {
  interrupted = false;
  Result<Reply> reply = conversation.prompt_with(message).and_then(
      [&](const std::vector<TokenId>& prompt) { return generator.reply(prompt, interrupted); });
  if (reply) {
    if (!reply->tokens.empty()) conversation.add_turn(message, reply->text);
    return {};
  }
  const Error& error = reply.error();
  if (error.kind == ErrorKind::system) return Failure(error);
  const bool outgrown = error.kind == ErrorKind::context_length && conversation.has_turns();
  log_error(outgrown ? formatted("with the conversation so far, {}, or start afresh with /clear", error.message)
                     : error.message);
  return {};
}

Status chat(Conversation& conversation, Generator& generator) {
  TRY(generator.load());
  catch_interrupts();
  log_status("/help lists the commands; Ctrl-D leaves");
  LineEditor editor;
  while (const std::optional<std::string> typed = editor.read_message()) {
    const std::string message = without_final_line_ends(*typed);
    const std::string word = message.substr(0, message.find_last_not_of(" \t") + 1);
    if (word == "/exit") break;
    if (word == "/clear") {
      conversation.clear();
      log_status("the conversation is forgotten");
    } else if (word == "/help") {
      std::fputs(kHelp, stderr);
    } else if (word.starts_with('/') && word.find_first_of(" /\n", 1) == std::string::npos) {
      log_error(formatted("{} is not a command; /help lists them", word));
    } else if (!word.empty()) {
      TRY(take_turn(message, conversation, generator));
    }
  }
  return {};
}

}  // namespace

Status run_command(CommandLine& line) {
  std::string name;
  std::optional<std::string> prompt;
  std::optional<std::string> system;
  GenerationFlags flags;
  line.model(name);
  line.text("PROMPT", "", prompt, "The message, which piped input follows; with neither, chat on the terminal");
  line.text("--system", "TEXT", system, "The system message");
  flags.declare(line);
  TRY(line.parse());

  const Target target = TRY(flags.device.resolve());
  const std::optional<std::string> message = TRY(only_message(prompt));
  if (message) TRY(refuse_empty(*message));
  const std::filesystem::path path = TRY(resolve_model(name, Need::everything));
  const Model model = TRY(Model::open(path, flags.quantize));
  const Tokenizer tokenizer = TRY(load_tokenizer(path));
  std::optional<ChatTemplate> chat_template = TRY(load_chat_template(path, tokenizer));
  const Mode mode = chat_template ? Mode::chat : Mode::completion;
  if (mode == Mode::completion) {
    if (system)
      return fail(ErrorKind::unsupported, "{} has no chat template and so no system message; leave out --system", name);
    log_note(formatted("{} has no chat template, so it completes the text instead of answering it", name));
  }

  Conversation conversation(tokenizer, std::move(chat_template), system);
  if (!message) {
    Generator generator = TRY(Generator::open(path, model, tokenizer, target, flags, mode, kUnlimited));
    return chat(conversation, generator);
  }
  const std::vector<TokenId> tokens = TRY(conversation.prompt_with(*message));
  Generator generator = TRY(Generator::open(path, model, tokenizer, target, flags, mode, tokens.size()));
  TRY(generator.reply(tokens));
  return {};
}

}  // namespace lanefold
