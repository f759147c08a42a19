#include "engine/model_text.h"

#include <algorithm>

#include "checkpoint/gguf/parts.h"
#include "text/tokenizer/gguf_vocabulary.h"

namespace lanefold {
namespace {

using Kind = GgufVocabulary::Kind;

/// GGUF's token types are 1 normal, 2 unknown, 3 control, 4 user-defined, 5 unused and 6 byte.
Kind kind_of(double type, std::string_view token) {
  // Some converters wrote the end of a turn as a normal token.
  if (type == 2 || type == 3 || ends_a_turn(token)) return Kind::control;
  return type == 4 ? Kind::user_defined : Kind::plain;
}

/// The file has no key for it, so llama.cpp goes by the model's name too.
bool strips_after_added_tokens(std::string name) {
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name.find("phi-3") != std::string::npos || name.find("phi3") != std::string::npos;
}

Result<GgufVocabulary> read_vocabulary(const Gguf& gguf) {
  const Config& keys = gguf.metadata;
  const auto key = [](std::string_view name) { return formatted("tokenizer.ggml.{}", name); };
  GgufVocabulary vocabulary{.model = keys.text(key("model"), "none"),
                            .pre = keys.text(key("pre"), ""),
                            .tokens = gguf.texts(key("tokens")),
                            .scores = gguf.numbers(key("scores")),
                            .merges = gguf.texts(key("merges")),
                            .add_eos = keys.flag(key("add_eos_token")),
                            .add_space_prefix = keys.flag(key("add_space_prefix"), true),
                            .nfc = keys.flag(key("normalizer.nfc")),
                            .strips_after_added_tokens = strips_after_added_tokens(keys.text("general.name", ""))};
  TRY(keys.status());
  const int count = static_cast<int>(vocabulary.tokens.size());
  if (count == 0) {
    return fail(ErrorKind::unsupported,
                "{} has no vocabulary, so it takes no text; bench, inspect and verify need none", gguf.name);
  }
  if (keys.has(key("bos_token_id"))) vocabulary.bos = keys.integer(key("bos_token_id"), 0, count - 1);
  if (keys.has(key("eos_token_id"))) vocabulary.eos = keys.integer(key("eos_token_id"), 0, count - 1);
  if (keys.has(key("add_bos_token"))) vocabulary.add_bos = keys.flag(key("add_bos_token"));

  std::vector<double> types = gguf.numbers(key("token_type"));
  for (const auto& [name, size] : {std::pair("scores", vocabulary.scores.size()), {"token_type", types.size()}}) {
    if (size > 0 && size != vocabulary.tokens.size())
      keys.refuse(key(name), formatted("but there are {} tokens", count));
  }
  types.resize(count);
  for (int id = 0; id < count; ++id) vocabulary.kinds.push_back(kind_of(types[id], vocabulary.tokens[id]));
  TRY(keys.status());
  return vocabulary;
}

}  // namespace

Result<Tokenizer> tokenizer_of(const Gguf& gguf) {
  Result<Tokenizer> tokenizer = describe_gguf_vocabulary(TRY(read_vocabulary(gguf))).and_then(Tokenizer::build);
  return tokenizer ? tokenizer : within(gguf.name, tokenizer.error());
}

Result<bool> has_vocabulary(const std::filesystem::path& model) {
  const std::optional<std::filesystem::path> file = TRY(find_gguf(model));
  return !file || TRY(map_gguf(*file)).metadata.has("tokenizer.ggml.tokens");
}

Result<Tokenizer> load_tokenizer(const std::filesystem::path& model) {
  const std::optional<std::filesystem::path> file = TRY(find_gguf(model));
  if (!file) return Tokenizer::load(model);
  return tokenizer_of(TRY(map_gguf(*file)));
}

Status check_same_vocabulary(const std::optional<std::filesystem::path>& target,
                             const std::optional<std::filesystem::path>& drafter) {
  if (!target || !drafter || !TRY(has_vocabulary(*target)) || !TRY(has_vocabulary(*drafter))) return {};
  const Tokenizer ours = TRY(load_tokenizer(*target));
  const Tokenizer theirs = TRY(load_tokenizer(*drafter));
  const auto is_padding = [](std::string_view spelling) { return spelling.empty() || spelling.starts_with("[PAD"); };
  for (TokenId id = 0; std::cmp_less(id, std::min(ours.size(), theirs.size())); ++id) {
    if (ours.spelling(id) == theirs.spelling(id) || is_padding(ours.spelling(id)) || is_padding(theirs.spelling(id)))
      continue;
    return fail(ErrorKind::bad_input,
                "the drafter has another vocabulary: token {} is '{:.40}' in it and '{:.40}' in the model; choose a "
                "drafter of the same series, or --draft lookup",
                id, theirs.spelling(id), ours.spelling(id));
  }
  return {};
}

void add_end_of_turn(const Tokenizer& tokenizer, GenerationConfig& config) {
  const std::optional<TokenId> eos = tokenizer.eos();
  if (eos && std::ranges::count(config.eos_tokens, *eos) == 0) config.eos_tokens.push_back(*eos);
}

ChatTemplate::SpecialTokens tokens_for_template(const Tokenizer& tokenizer) {
  ChatTemplate::SpecialTokens tokens;
  if (const std::optional<TokenId> bos = tokenizer.bos()) tokens["bos_token"] = tokenizer.spelling(*bos);
  if (const std::optional<TokenId> eos = tokenizer.eos()) tokens["eos_token"] = tokenizer.spelling(*eos);
  return tokens;
}

Result<std::optional<ChatTemplate>> load_chat_template(const std::filesystem::path& model, const Tokenizer& tokenizer) {
  const ChatTemplate::SpecialTokens tokens = tokens_for_template(tokenizer);
  const std::optional<std::filesystem::path> file = TRY(find_gguf(model));
  if (!file) return ChatTemplate::load(model, tokens);

  const Config keys = TRY(map_gguf(*file)).metadata;
  const std::string source = keys.text("tokenizer.chat_template", "");
  const std::string source_for_tools = keys.text("tokenizer.chat_template.tool_use", "");
  TRY(keys.status());
  if (source.empty()) return std::nullopt;
  Result<ChatTemplate> chat_template = ChatTemplate::from_source(source, tokens, source_for_tools);
  if (!chat_template) return within(file->string(), chat_template.error());
  return *std::move(chat_template);
}

}  // namespace lanefold
