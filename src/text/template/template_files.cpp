#include "text/template/template_files.h"

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/json.h"
#include "text/template/budget.h"

namespace lanefold::jinja {
namespace {

namespace fs = std::filesystem;

/// A link to nowhere counts, so that a broken cache entry is an error and not a missing template.
bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

Result<Json> read_object_if_there(const fs::path& path) {
  if (!is_there(path)) return Json::object();
  Json json = TRY(read_json_file(path));
  if (!json.is_object()) return fail(ErrorKind::bad_input, "{} must hold a JSON object", path.string());
  return json;
}

const std::string* string_at(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() ? nullptr : found->get_ptr<const std::string*>();
}

Result<Sources> sources_in_jinja_files(const fs::path& folder) {
  Sources sources;
  for (const auto& [name, file] :
       {std::pair("default", "chat_template.jinja"), std::pair("default", "additional_chat_templates/default.jinja"),
        std::pair("tool_use", "additional_chat_templates/tool_use.jinja")}) {
    const fs::path path = folder / file;
    if (!is_there(path)) continue;
    std::string text = TRY(read_text_file(path, kMaxSourceBytes));
    TRY(refuse_lfs_pointer(path, text));
    sources[name] = {path.string(), std::move(text)};
  }
  return sources;
}

Result<Sources> sources_in_config(const Json& config, const fs::path& path) {
  const auto entry = config.find("chat_template");
  if (entry == config.end() || entry->is_null()) return Sources();
  if (entry->is_string()) return Sources{{"default", {formatted("the chat template in {}", path.string()), *entry}}};
  Sources sources;
  for (const auto& [key, item] : entry->items()) {
    const std::string* name = entry->is_object() ? &key : string_at(item, "name");
    const std::string* text = entry->is_object() ? item.get_ptr<const std::string*>() : string_at(item, "template");
    if (name == nullptr || text == nullptr) {
      return fail(ErrorKind::bad_input,
                  R"({}: "chat_template" must be a string, or a list of objects with a "name" and a "template")",
                  path.string());
    }
    sources[*name] = {formatted("the chat template '{:.100}' in {}", *name, path.string()), *text};
  }
  return sources;
}

/// A token is written as its text, or as an object with that as its "content".
void collect_tokens(const Json& object, bool any_name, std::map<std::string, std::string>& tokens) {
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    if (name == "extra_special_tokens" && value.is_object() && !any_name) collect_tokens(value, true, tokens);
    if (!any_name && !name.ends_with("_token")) continue;
    const std::string* text = value.is_string() ? value.get_ptr<const std::string*>() : string_at(value, "content");
    if (text != nullptr) tokens[name] = *text;
  }
}

}  // namespace

Result<TemplateFiles> read_template_files(const fs::path& folder) {
  const fs::path config_path = folder / "tokenizer_config.json";
  const fs::path processor_path = folder / "chat_template.json";
  const Json config = TRY(read_object_if_there(config_path));

  TemplateFiles files{.sources = TRY(sources_in_jinja_files(folder))};
  if (files.sources.empty()) files.sources = TRY(sources_in_config(config, config_path));
  if (files.sources.empty()) {  // transformers' tokenizers do not read this file, but its processors do
    const Json processor = TRY(read_object_if_there(processor_path));
    files.sources = TRY(sources_in_config(processor, processor_path));
  }

  collect_tokens(config, false, files.special_tokens);
  if (!config.contains("added_tokens_decoder")) {  // the older layout, in which this file has the last word
    collect_tokens(TRY(read_object_if_there(folder / "special_tokens_map.json")), false, files.special_tokens);
  }
  return files;
}

}  // namespace lanefold::jinja
