#include "text/tokenizer/tokenizer_config.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "base/file.h"
#include "text/tokenizer/json_fields.h"
#include "text/tokenizer/tokenizer_class.h"
#include "text/tokenizer/tokenizer_json.h"

namespace lanefold {
namespace {

// In the order in which those missing from the vocabulary get their ids.
constexpr std::array<std::string_view, 7> kRoles{"bos_token", "eos_token", "unk_token", "sep_token",
                                                 "pad_token", "cls_token", "mask_token"};
constexpr size_t kMaxRoles = 1024;

struct Settings {
  Json model;         // config.json
  Json tokenizer;     // tokenizer_config.json
  Json older_tokens;  // added_tokens.json
};

Result<Json> read_optional_object(const std::filesystem::path& path) {
  Result<Json> json = read_json_file(path);
  if (!json && json.error().kind == ErrorKind::not_found) return Json::object();
  if (json && !json->is_object()) return fail(ErrorKind::bad_input, "{} is not a JSON object", path.string());
  return json;
}

Result<Settings> read_settings(const std::filesystem::path& folder) {
  Settings settings;
  settings.model = TRY(read_optional_object(folder / "config.json"));
  settings.tokenizer = TRY(read_optional_object(folder / "tokenizer_config.json"));
  if (settings.tokenizer.contains("added_tokens_decoder")) return settings;  // which replaced the next two files
  settings.older_tokens = TRY(read_optional_object(folder / "added_tokens.json"));
  const Json older = TRY(read_optional_object(folder / "special_tokens_map.json"));
  if (older.size() > kMaxRoles) {
    return fail(ErrorKind::bad_input, "special_tokens_map.json has more entries than the limit of {}", kMaxRoles);
  }
  for (const auto& [key, value] : older.items()) {
    if (key.ends_with("_token") || !settings.tokenizer.contains(key)) settings.tokenizer[key] = value;
  }
  return settings;
}

Result<TokenizerDescription> read_tokenizer_json(const std::filesystem::path& path) {
  const Result<MappedFile> file = MappedFile::open(path);
  if (!file && file.error().kind == ErrorKind::not_found) {
    return fail(ErrorKind::not_found,
                "{} is missing; download it, or make it with transformers' AutoTokenizer and save_pretrained",
                path.string());
  }
  if (!file) return Failure(file.error());
  TRY(refuse_lfs_pointer(path, file->text()));
  Result<TokenizerDescription> description = parse_tokenizer_json(file->text());
  if (!description) return within(path.string(), description.error());
  return description;
}

Result<AddedToken> read_special_token(const Json& value) {
  if (value.is_string()) return AddedToken{.content = value.get<std::string>(), .special = true};
  AddedToken token = TRY(read_added_token(value, true));
  token.special = true;
  return token;
}

/// The tokens that have a role: the usual ones, then a model's own, such as image_token.
Result<std::vector<AddedToken>> read_named_tokens(const Json& config) {
  std::vector<AddedToken> tokens;
  for (const std::string_view role : kRoles) {
    if (!field(config, role).is_null()) tokens.push_back(TRY(read_special_token(field(config, role))));
  }
  for (const auto& [key, value] : config.items()) {
    if (!key.ends_with("_token") || std::ranges::count(kRoles, key) != 0) continue;
    if (value.is_string() || value.is_object()) tokens.push_back(TRY(read_special_token(value)));
  }
  if (const Json& more = field(config, "extra_special_tokens"); more.is_object()) {
    for (const Json& value : more) tokens.push_back(TRY(read_special_token(value)));
  }
  return tokens;
}

Result<std::vector<AddedToken>> read_unnamed_tokens(const Json& config) {
  const char* key = config.contains("extra_special_tokens") ? "extra_special_tokens" : "additional_special_tokens";
  std::vector<AddedToken> tokens;
  if (const Json& list = field(config, key); list.is_array()) {
    for (const Json& value : list) tokens.push_back(TRY(read_special_token(value)));
  }
  return tokens;
}

using TokensById = std::map<int64_t, AddedToken>;

Result<TokensById> read_added_tokens_decoder(const Json& decoder) {
  TokensById tokens;
  for (const auto& [key, value] : decoder.items()) {
    int64_t id = 0;
    const auto [end, problem] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (problem != std::errc{} || *end != '\0') {
      return fail(ErrorKind::bad_input, "added_tokens_decoder has the key '{:.40}', which is not an id", key);
    }
    tokens[id] = TRY(read_added_token(value));
  }
  return tokens;
}

/// The added tokens that come with ids.
Result<TokensById> read_listed_tokens(const Settings& settings, const std::vector<AddedToken>& in_file,
                                      const std::unordered_set<std::string>& special) {
  if (settings.tokenizer.contains("added_tokens_decoder")) {
    return read_added_tokens_decoder(field(settings.tokenizer, "added_tokens_decoder"));
  }
  TokensById tokens;
  for (const auto& [content, id] : settings.older_tokens.items()) {
    if (!id.is_number_integer()) {
      return fail(ErrorKind::bad_input, "the id of '{:.40}' in added_tokens.json is not a whole number", content);
    }
    tokens[id.get<int64_t>()] = {content, special.contains(content), !special.contains(content)};
  }
  for (const AddedToken& token : in_file) tokens[token.stated_id.value_or(0)] = token;
  return tokens;
}

std::unordered_set<std::string> contents_of(const std::vector<AddedToken>& tokens) {
  std::unordered_set<std::string> contents;
  for (const AddedToken& token : tokens) contents.insert(token.content);
  return contents;
}

/// Follows the order in which transformers adds tokens, since that decides their ids and whose flags win.
Status add_configured_tokens(const Settings& settings, const TokenizerClass& kind, std::vector<AddedToken>& tokens) {
  std::vector<AddedToken> special = TRY(read_named_tokens(settings.tokenizer));
  const std::unordered_set<std::string> named = contents_of(special);
  const std::vector<AddedToken> unnamed = TRY(read_unnamed_tokens(settings.tokenizer));
  special.insert(special.end(), unnamed.begin(), unnamed.end());
  TokensById listed = TRY(read_listed_tokens(settings, tokens, contents_of(special)));

  if (kind.rebuild != nullptr) tokens.clear();
  for (auto& [id, token] : listed) {
    token.stated_id = id;
    token.special = token.special || named.contains(token.content);
    tokens.push_back(token);
  }
  std::unordered_set<std::string> present = contents_of(tokens);
  for (const AddedToken& token : special) {
    if (kind.resets_named_tokens) {
      tokens.push_back({.content = token.content, .special = true});
    } else if (present.insert(token.content).second) {
      tokens.push_back(token);
    }
  }
  return {};
}

Result<std::string> token_in_role(const Json& config, std::string_view role) {
  if (field(config, role).is_null()) return "";
  return TRY(read_special_token(field(config, role))).content;
}

// add_bos_token and add_eos_token are not read: beside a tokenizer.json, transformers obeys its post-processor alone.
Status apply_settings(Settings settings, TokenizerDescription& description) {
  Json& config = settings.tokenizer;
  if (TRY(flag_field(config, "split_special_tokens", false))) {
    return fail(ErrorKind::unsupported, "split_special_tokens is not supported; remove it");
  }
  const TokenizerClass kind = TRY(choose_tokenizer_class(settings.model, config, description));
  const Json defaults = TRY(parse_json(kind.default_tokens));
  for (const auto& [role, token] : defaults.items()) config.emplace(role, Json(token));
  if (kind.rebuild != nullptr) TRY(kind.rebuild(config, description));
  TRY(fix_mistral_pattern(settings.model, config, description));
  description.bos_token = TRY(token_in_role(config, "bos_token"));
  description.eos_token = TRY(token_in_role(config, "eos_token"));
  return add_configured_tokens(settings, kind, description.added_tokens);
}

}  // namespace

Result<TokenizerDescription> read_tokenizer_folder(const std::filesystem::path& folder) {
  TokenizerDescription description = TRY(read_tokenizer_json(folder / "tokenizer.json"));
  const Status applied = apply_settings(TRY(read_settings(folder)), description);
  if (!applied) return within((folder / "tokenizer_config.json").string(), applied.error());
  return description;
}

}  // namespace lanefold
