#include "text/tokenizer/tokenizer_class.h"

#include <array>

#include "text/tokenizer/json_fields.h"
#include "text/tokenizer/word_patterns.h"

namespace lanefold {
namespace {

Status rebuild_gpt2(const Json& config, TokenizerDescription& description) {
  description.bpe = {};
  description.normalizer = {};
  description.pre_tokenizer = {Split{{kGpt2Words}}, SpellBytes{}};
  if (TRY(flag_field(config, "add_prefix_space", false))) {
    description.pre_tokenizer.insert(description.pre_tokenizer.begin(), MarkSpaces{" "});
  }
  return {};
}

Status rebuild_qwen2(const Json& config, TokenizerDescription& description) {
  description.bpe = {};
  description.normalizer = {UnicodeForm::nfc};
  description.pre_tokenizer = {Split{{kQwen2Words}}};
  if (TRY(flag_field(config, "add_prefix_space", false))) description.pre_tokenizer.emplace_back(MarkSpaces{" "});
  description.pre_tokenizer.emplace_back(SpellBytes{});
  return {};
}

Status rebuild_qwen3_5(const Json& config, TokenizerDescription& description) {
  TRY(rebuild_qwen2(config, description));
  description.pre_tokenizer.front() = Split{{kQwen35Words}};
  return {};
}

Status rebuild_gpt_neox(const Json& config, TokenizerDescription& description) {
  TRY(rebuild_gpt2(config, description));
  description.normalizer = {UnicodeForm::nfc};
  return {};
}

Status rebuild_llama(const Json& config, TokenizerDescription& description) {
  const bool prefix = TRY(flag_field(config, "add_prefix_space", true));
  const PrependScheme scheme = TRY(flag_field(config, "legacy", false)) ? PrependScheme::always : PrependScheme::first;
  description.bpe = {.byte_fallback = true};
  description.normalizer = {};
  description.pre_tokenizer = {MarkSpaces{kSpaceMarker, prefix ? scheme : PrependScheme::never}};
  description.decoding = {.space_marker = kSpaceMarker, .byte_fallback = true};
  if (prefix) description.decoding.leading_space = LeadingSpace::one_dropped;
  return {};
}

Status rebuild_gemma(const Json& config, TokenizerDescription& description) {
  const Json& unknown = field(config, "unk_token");
  description.bpe = {.fuse_unknown = true, .byte_fallback = true};
  description.bpe.unknown_token =
      text_field(config, "unk_token").value_or(TRY(text_field(unknown, "content", "<unk>")));
  description.normalizer = {Replace{{" ", false}, kSpaceMarker}};
  description.pre_tokenizer = {};
  description.decoding = {.space_marker = kSpaceMarker, .byte_fallback = true};
  return {};
}

constexpr TokenizerClass kAsInFile{"PreTrainedTokenizer"};

constexpr std::array kClasses{
    kAsInFile,
    TokenizerClass{"TokenizersBackend"},
    TokenizerClass{"GPT2Tokenizer", rebuild_gpt2, true,
                   R"({"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>"})"},
    TokenizerClass{"Qwen2Tokenizer", rebuild_qwen2, true,
                   R"({"eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>", "pad_token": "<|endoftext|>"})",
                   true},
    TokenizerClass{"Qwen3_5Tokenizer", rebuild_qwen3_5, true,
                   R"({"eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>", "pad_token": "<|endoftext|>"})"},
    TokenizerClass{"GPTNeoXTokenizer", rebuild_gpt_neox, true,
                   R"({"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>",
                       "pad_token": "<|padding|>"})"},
    TokenizerClass{"LlamaTokenizer", rebuild_llama, false,
                   R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"})"},
    TokenizerClass{"GemmaTokenizer", rebuild_gemma, false,
                   R"({"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>",
                       "mask_token": "<mask>"})"},
};

/// The class of a model type whose files name none, or, if `overrules`, whatever they name.
struct Registration {
  std::string_view model_type;
  std::string_view class_name;
  bool overrules = false;
};

constexpr std::array kRegistrations{
    Registration{"gpt2", "GPT2Tokenizer"},
    Registration{"gemma3", "GemmaTokenizer"},
    Registration{"gemma3_text", "GemmaTokenizer"},
    Registration{"mistral", kAsInFile.name, true},
    Registration{"phi3", kAsInFile.name, true},
    Registration{"qwen2", "Qwen2Tokenizer", true},
    Registration{"qwen3", "Qwen2Tokenizer"},
    Registration{"qwen3_moe", "Qwen2Tokenizer"},
    Registration{"qwen3_5", "Qwen3_5Tokenizer"},
    Registration{"qwen3_5_text", "Qwen3_5Tokenizer"},
    Registration{"qwen3_5_moe", "Qwen3_5Tokenizer"},
    Registration{"mamba2", "GPTNeoXTokenizer"},
    Registration{"mixtral", kAsInFile.name, true},
    Registration{"glm4_moe", kAsInFile.name, true},
    Registration{"granitemoehybrid", kAsInFile.name, true},
};

Result<std::string> class_name(const Json& model_config, const Json& tokenizer_config) {
  std::string name = TRY(text_field(tokenizer_config, "tokenizer_class", ""));
  if (name.empty()) name = TRY(text_field(model_config, "tokenizer_class", ""));
  const std::string model_type = TRY(text_field(model_config, "model_type", ""));
  for (const Registration& entry : kRegistrations) {
    if (entry.model_type == model_type && (entry.overrules || name.empty())) name = entry.class_name;
  }
  if (name.ends_with("Fast")) name.resize(name.size() - 4);
  return name.empty() ? std::string(kAsInFile.name) : name;
}

}  // namespace

Result<TokenizerClass> choose_tokenizer_class(const Json& model_config, const Json& tokenizer_config,
                                              const TokenizerDescription& description) {
  const std::string name = TRY(class_name(model_config, tokenizer_config));
  for (const TokenizerClass& entry : kClasses) {
    // DeepSeek's byte-level files name LlamaTokenizer, which would lose every space. transformers exempts a list of
    // repositories by name; the mismatch itself finds them all.
    if (entry.name == name) return entry.spells_bytes == description.decoding.spelled_bytes ? entry : kAsInFile;
  }
  return fail(ErrorKind::unsupported,
              "the tokenizer_class '{:.40}' is not supported; set it to PreTrainedTokenizerFast to use tokenizer.json "
              "as it stands",
              name);
}

Status fix_mistral_pattern(const Json& model_config, const Json& tokenizer_config, TokenizerDescription& description) {
  constexpr size_t kLargestUnaffectedVocabulary = 100'000;
  if (!TRY(flag_field(tokenizer_config, "fix_mistral_regex", false))) return {};
  const bool affected = TRY(text_field(model_config, "model_type", "")).starts_with("mistral") &&
                        TRY(text_field(model_config, "transformers_version", "4.")).starts_with("4.") &&
                        description.vocabulary.size() > kLargestUnaffectedVocabulary;
  std::vector<PreTokenizerStep>& steps = description.pre_tokenizer;
  if (affected && !steps.empty() && std::holds_alternative<Split>(steps[0])) steps[0] = Split{{kTekkenWords}};
  return {};
}

}  // namespace lanefold
