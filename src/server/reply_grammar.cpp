#include "server/reply_grammar.h"

#include <nlohmann/json.hpp>

namespace lanefold::server {
namespace {

class GrammarConstraint final : public Constraint {
 public:
  explicit GrammarConstraint(const Grammar& grammar) : matcher_(grammar) {}

  bool fill(std::span<uint32_t> mask) override { return matcher_.fill(mask); }
  bool accept(TokenId token) override { return matcher_.accept(token); }
  void roll_back(int count) override { matcher_.roll_back(count); }

 private:
  GrammarMatcher matcher_;
};

/// A model that reasons has a token for the marker, such as "<think>" or the "<|channel>" of "<|channel>thought".
Structure::Reasoning reasoning_after(std::string_view prompt, const ServedModel& model) {
  const ReplyFormat& format = model.style->format;
  if (format.opens_reasoning(prompt)) return Structure::Reasoning::opened;
  const std::string_view marker = format.reasoning_start.substr(0, format.reasoning_start.find_first_of(">]") + 1);
  const bool may_reason = model.tokenizer->find(marker) && !format.closes_reasoning(prompt);
  return may_reason ? Structure::Reasoning::possible : Structure::Reasoning::none;
}

void add_functions(const Chat& chat, Structure& structure) {
  structure.must_call = chat.must_call;
  structure.one_call = chat.one_call || chat.only_tool;
  for (const Json& tool : *chat.tools) {
    const Json& function = tool["function"];
    if (chat.only_tool && *chat.only_tool != function["name"].get<std::string>()) continue;
    structure.functions.push_back({function["name"].get<std::string>(), {chat.tools, &function["parameters"]}});
  }
}

}  // namespace

Result<std::optional<Grammar>> grammar_of(Job& job, const ServedModel& model, std::string_view prompt) {
  const bool has_tools = job.chat && job.chat->tools;
  const bool strict_tools = has_tools && job.chat->strict_tools;
  if (!job.answer_schema && !strict_tools && !(has_tools && job.chat->must_call)) return std::nullopt;
  TRY(model.need_tokenizer());
  if (job.ignores_eos || (job.chat && job.chat->continues)) {
    return fail(ErrorKind::unsupported, "a schema or a forced call cannot be combined with {}; leave one out",
                job.ignores_eos ? "ignore_eos" : "continuing an assistant's message");
  }

  Structure structure{.answer = job.answer_schema};
  if (has_tools) add_functions(*job.chat, structure);
  if (job.chat) structure.reasoning = reasoning_after(prompt, model);
  Grammar grammar = TRY(model.grammars->compile(structure, job.chat ? model.style->format : ReplyFormat()));
  for (const std::string& gap : grammar.gaps) {
    if (strict_tools || job.strict_answer) {
      return fail(ErrorKind::unsupported, "in the schema, {}; change it, or set strict to false", gap);
    }
    job.notes.push_back("in the schema, " + gap);
  }
  return grammar;
}

std::shared_ptr<Constraint> follow(const Grammar& grammar) { return std::make_shared<GrammarConstraint>(grammar); }

}  // namespace lanefold::server
