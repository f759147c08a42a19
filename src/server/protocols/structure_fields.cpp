#include "server/protocols/structure_fields.h"

#include <nlohmann/json.hpp>
#include <set>

#include "text/reply/tools.h"

namespace lanefold::server {
namespace {

constexpr size_t kMostTools = 1024;

const Json* read_schema(const Fields& owner, std::string_view name) {
  const Json* schema = owner.value(name);
  if (schema == nullptr || schema->is_object()) return schema;
  owner.refuse(name, "must be an object");
  return nullptr;
}

void ask_for_json(const Json& schema, bool strict, Job& job) {
  job.answer_schema = std::make_shared<Json>(schema);
  job.strict_answer = strict;
}

}  // namespace

Json read_function(const Fields& function, std::string_view schema_name, Chat& chat) {
  const std::string name = function.required_text("name");
  if (!is_tool_name(name)) function.refuse("name", "must be 1 to 128 letters, digits and _-.:/");
  chat.strict_tools = function.flag("strict").value_or(false) || chat.strict_tools;
  const Json* given = read_schema(function, schema_name);
  // Many templates print a description and properties without asking whether they are there.
  Json schema = given != nullptr && !given->empty() ? *given : Json{{"type", "object"}, {"properties", Json::object()}};
  if (schema.contains("type") && schema["type"] != "object") function.refuse(schema_name, "must describe an object");
  return {{"type", "function"},
          {"function",
           {{"name", name},
            {"description", function.text("description").value_or("")},
            {"parameters", std::move(schema)}}}};
}

void set_tools(const Fields& body, Json tools, Chat& chat) {
  if (tools.size() > kMostTools) body.refuse("tools", formatted("may hold at most {} tools", kMostTools));
  std::set<std::string> names;
  for (const Json& tool : tools) {
    const auto [name, is_new] = names.insert(tool["function"]["name"].get<std::string>());
    if (!is_new) body.refuse("tools", formatted("has two named '{:.128}'", *name));
  }
  if (chat.must_call && tools.empty()) body.refuse("tool_choice", "forces a call, and there are no tools");
  if (chat.only_tool && !names.contains(*chat.only_tool)) {
    body.refuse("tool_choice", formatted("names '{:.128}', which is not among the tools", *chat.only_tool));
  }
  if (!tools.empty()) chat.tools = std::make_shared<Json>(std::move(tools));
}

void read_openai_tools(const Fields& body, std::string_view inner, Chat& chat) {
  const auto function_in = [&](const Fields& owner) {
    if (owner.required_text("type") != "function") owner.lack("type", "other than 'function'");
    return inner.empty() ? owner : owner.object(inner);
  };
  Json tools = Json::array();
  for (const Fields& tool : body.objects("tools"))
    tools.push_back(read_function(function_in(tool), "parameters", chat));
  chat.one_call = !body.flag("parallel_tool_calls").value_or(true);

  std::string word = "required";
  if (const Json* choice = body.peek("tool_choice"); choice != nullptr && choice->is_object()) {
    chat.only_tool = function_in(body.object("tool_choice")).required_text("name");
  } else {
    word = body.word("tool_choice", {"auto", "none", "required"});
  }
  chat.must_call = word == "required";
  if (word != "none") set_tools(body, std::move(tools), chat);  // a model that is shown no tool calls none
}

void read_output_format(const Fields& format, Job& job) {
  const std::string type = format.word("type", {"text", "json_object", "json_schema"});
  if (type.empty() || type == "text") return;
  const Fields details = format.peek("json_schema") != nullptr ? format.object("json_schema") : format;
  details.skip({"name"});
  if (type == "json_schema") details.require("schema");
  const Json* schema = read_schema(details, "schema");
  ask_for_json(schema != nullptr ? *schema : Json{{"type", "object"}}, details.flag("strict").value_or(true), job);
}

void read_response_format(const Fields& body, Job& job) {
  read_output_format(body.object("response_format"), job);
  if (const Json* schema = read_schema(body, "json_schema")) ask_for_json(*schema, true, job);
}

}  // namespace lanefold::server
