// Renders one case for each line of JSON on stdin, and answers each with a line of JSON.
//
// A case has "source" (with "special_tokens") or "folder", then "messages", and perhaps "tools", "variables",
// "add_generation_prompt" and "now". An answer has "text", "literal" and "notes", or "error".

#include <iostream>
#include <nlohmann/json.hpp>

#include "text/template/chat_template.h"

namespace lanefold {
namespace {

Result<ChatTemplate> template_of(const Json& request) {
  if (request.contains("source")) {
    return ChatTemplate::from_source(request["source"].get<std::string>(),
                                     request.value("special_tokens", ChatTemplate::SpecialTokens()));
  }
  const std::optional<ChatTemplate> found = TRY(ChatTemplate::load(request["folder"].get<std::string>()));
  if (!found) return fail(ErrorKind::not_found, "no template");
  return *found;
}

Result<Json> answer(std::string_view line) {
  const Json request = TRY(parse_json(line));
  Json notes = Json::array();
  ChatOptions options{.add_generation_prompt = request.value("add_generation_prompt", true),
                      .on_fold = [&](std::string_view note) { notes.push_back(note); }};
  if (request.contains("tools")) options.tools = &request["tools"];
  if (request.contains("variables")) options.variables = &request["variables"];
  if (request.contains("now")) options.now = request["now"].get<std::time_t>();
  const Prompt prompt = TRY(TRY(template_of(request)).render(request["messages"], options));
  Json literal = Json::array();
  for (const ByteRange range : prompt.literal) literal.push_back({range.begin, range.end});
  return Json{{"text", prompt.text}, {"literal", literal}, {"notes", notes}};
}

}  // namespace
}  // namespace lanefold

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    const lanefold::Result<lanefold::Json> answer = lanefold::answer(line);
    std::cout << (answer ? *answer : lanefold::Json{{"error", answer.error().message}}).dump() << '\n';
  }
}
