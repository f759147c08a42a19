#include "text/template/chat_template.h"

#include <algorithm>
#include <new>

#include "text/template/conversation.h"
#include "text/template/from_json.h"
#include "text/template/interpreter.h"
#include "text/template/parser.h"
#include "text/template/template_files.h"

namespace lanefold {
namespace {

using jinja::Dict;
using jinja::Sequence;
using jinja::Text;
using jinja::Value;

struct Compiled {
  std::string place;
  jinja::Body body;
};

/// The boundary that no Fault crosses.
template <class Work>
auto guarded(std::string_view place, const Work& work) -> Result<decltype(work())> {
  try {
    return work();
  } catch (const jinja::Fault& fault) {
    if (fault.line == 0) return fail(fault.kind, "{}: {}", place, fault.what());
    return fail(fault.kind, "{}, line {}: {}", place, fault.line, fault.what());
  } catch (const std::bad_alloc&) {
    return fail(ErrorKind::out_of_memory, "{}: there is not enough memory", place);
  }
}

Result<Compiled> compile(const jinja::Source& source) {
  return guarded(source.place, [&] { return Compiled{source.place, jinja::parse(source.text)}; });
}

Value tools_of(const ChatOptions& options) {
  Value tools = options.tools == nullptr ? jinja::None{} : jinja::from_json(*options.tools);
  if (tools.is<jinja::None>()) return tools;
  bool well_formed = tools.is_list_or_tuple();
  for (size_t i = 0; well_formed && i < tools.length(); ++i) well_formed = tools.items()[i].is<jinja::DictPointer>();
  if (!well_formed) jinja::refuse("tools must be an array of objects");
  return tools;
}

void add_variables(const Value& variables, Dict& all) {
  if (variables.is<jinja::None>()) return;
  if (!variables.is<jinja::DictPointer>()) jinja::refuse("a template's variables must be an object");
  for (const auto& [name, value] : variables.dict().entries()) {
    const std::string_view word = name.text().view();
    if (word == "messages" || word == "tools" || word == "add_generation_prompt") {
      jinja::refuse("'{}' cannot be given as a variable", word);
    }
    all.set(name, value);
  }
}

}  // namespace

struct ChatTemplate::Parts {
  SpecialTokens special_tokens;
  // What is wrong with one of a checkpoint's templates is told only to the requests that need that one.
  Result<Compiled> plain;
  std::optional<Result<Compiled>> for_tools;

  Result<Prompt> render(const std::function<Value()>& make_messages, const ChatOptions& options) const {
    const jinja::Budget budget;
    const Value tools = TRY(guarded("the request", [&] { return tools_of(options); }));
    const Result<Compiled>& chosen = for_tools && !tools.is<jinja::None>() ? *for_tools : plain;
    if (!chosen) return Failure(chosen.error());

    return guarded(chosen->place, [&] {
      Dict variables;
      fill(variables, tools, options);
      const std::time_t now = options.now.value_or(std::time(nullptr));
      const auto run = [&](const Sequence& messages, bool add_generation_prompt) {
        variables.set(Text("messages"), messages);
        variables.set(Text("add_generation_prompt"), add_generation_prompt);
        return jinja::interpret(chosen->body, variables, now);
      };
      const auto trial = [&](const Sequence& messages) -> std::optional<Text> {
        try {
          return run(messages, false);
        } catch (const jinja::Fault&) {
          if (budget.out_of_steps()) throw;
          return std::nullopt;
        }
      };

      const jinja::Conversation conversation = jinja::fit_conversation(make_messages(), trial);
      const Text text = run(conversation.messages, options.add_generation_prompt);
      if (options.on_fold) std::ranges::for_each(conversation.notes, options.on_fold);
      return Prompt{std::string(text.view()), text.literal_ranges()};
    });
  }

  void fill(Dict& variables, const Value& tools, const ChatOptions& options) const {
    for (const auto& [name, token] : special_tokens) variables.set(Text(name), Text(token));
    variables.set(Text("tools"), tools);
    variables.set(Text("documents"), jinja::None{});
    if (options.variables != nullptr) add_variables(jinja::from_json(*options.variables), variables);
  }
};

Result<std::optional<ChatTemplate>> ChatTemplate::load(const std::filesystem::path& folder,
                                                       SpecialTokens default_tokens) {
  jinja::TemplateFiles files = TRY(jinja::read_template_files(folder));
  if (files.sources.empty()) return std::nullopt;
  files.special_tokens.merge(default_tokens);
  Parts parts{std::move(files.special_tokens),
              fail(ErrorKind::not_found, "none of the chat templates in {} is named 'default'", folder.string())};
  if (files.sources.contains("default")) parts.plain = TRY(compile(files.sources["default"]));
  if (files.sources.contains("tool_use")) parts.for_tools = compile(files.sources["tool_use"]);
  return ChatTemplate(std::make_shared<const Parts>(std::move(parts)));
}

Result<ChatTemplate> ChatTemplate::from_source(std::string_view source, const SpecialTokens& special_tokens,
                                               std::string_view source_for_tools) {
  Parts parts{special_tokens, TRY(compile({"the chat template", std::string(source)}))};
  if (!source_for_tools.empty())
    parts.for_tools = compile({"the chat template for tools", std::string(source_for_tools)});
  return ChatTemplate(std::make_shared<const Parts>(std::move(parts)));
}

Result<Prompt> ChatTemplate::render(const Json& messages, const ChatOptions& options) const {
  return parts_->render([&] { return jinja::from_json(messages); }, options);
}

Result<Prompt> ChatTemplate::render(std::span<const ChatMessage> messages, const ChatOptions& options) const {
  const auto make_messages = [&] {
    Sequence list;
    for (const auto& [role, content] : messages) {
      list.push_back(jinja::make_message(Text(role, jinja::Origin::literal), Text(content, jinja::Origin::literal)));
    }
    return list;
  };
  return parts_->render(make_messages, options);
}

}  // namespace lanefold
