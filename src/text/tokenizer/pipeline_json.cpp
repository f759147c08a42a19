#include "text/tokenizer/pipeline_json.h"

#include <array>
#include <nlohmann/json.hpp>

#include "text/tokenizer/json_fields.h"
#include "text/tokenizer/unicode.h"

namespace lanefold {
namespace {

constexpr size_t kMaxStepsPerStage = 32;
constexpr size_t kMaxTemplateTokens = 64;

// Each in the order of its enumeration.
constexpr std::array kUnicodeForms{"NFC", "NFD", "NFKC", "NFKD"};
constexpr std::array kBehaviors{"Isolated", "Removed", "Contiguous", "MergedWithPrevious", "MergedWithNext"};
constexpr std::array kPrependSchemes{"never", "first", "always"};

Failure unsupported(std::string_view what, std::string_view name) {
  return fail(ErrorKind::unsupported, "the {} '{:.40}' is not supported", what, name);
}

template <class Enum>
Result<Enum> choose(std::span<const char* const> names, std::string_view what, std::string_view name) {
  for (size_t index = 0; index < names.size(); ++index) {
    if (name == names[index]) return static_cast<Enum>(index);
  }
  return unsupported(what, name);
}

struct Step {
  std::string type;
  const Json& settings;
};

/// Lists the steps of a stage, opening each Sequence, which keeps its steps under `list_key`.
Status flatten(const Json& stage, std::string_view list_key, std::vector<Step>& steps) {
  if (stage.is_null()) return {};
  std::string type = TRY(text_field(stage, "type"));
  if (type == "Sequence") {
    const std::span<const Json> parts = TRY(list_field(stage, list_key));
    for (const Json& part : parts) TRY(flatten(part, list_key, steps));
    return {};
  }
  steps.push_back({std::move(type), stage});
  if (steps.size() <= kMaxStepsPerStage) return {};
  return fail(ErrorKind::bad_input, "there are more steps than the limit of {}", kMaxStepsPerStage);
}

Result<Pattern> read_pattern(const Json& settings) {
  const Json& pattern = field(settings, "pattern");
  const bool is_regex = pattern.contains("Regex");
  return Pattern{TRY(text_field(pattern, is_regex ? "Regex" : "String")), is_regex};
}

Result<SplitBehavior> read_behavior(const Json& settings) {
  return choose<SplitBehavior>(kBehaviors, "behavior", TRY(text_field(settings, "behavior", "Isolated")));
}

Result<MarkSpaces> read_metaspace(const Json& settings) {
  const std::string marker = TRY(text_field(settings, "replacement"));
  if (marker.empty() || first_character(marker) != marker) return unsupported("replacement", marker);
  const char* older_scheme = TRY(flag_field(settings, "add_prefix_space", true)) ? "always" : "never";
  const std::string name = TRY(text_field(settings, "prepend_scheme", older_scheme));
  const PrependScheme scheme = TRY(choose<PrependScheme>(kPrependSchemes, "prepend_scheme", name));
  return MarkSpaces{marker, scheme};
}

Result<NormalizerStep> read_normalizer_step(const Step& step) {
  if (step.type == "Prepend") return Prepend{TRY(text_field(step.settings, "prepend"))};
  if (step.type != "Replace") return TRY(choose<UnicodeForm>(kUnicodeForms, "type", step.type));
  Replace replace{TRY(read_pattern(step.settings))};
  replace.replacement = TRY(text_field(step.settings, "content"));
  return replace;
}

Status read_normalizer(std::span<const Step> steps, TokenizerDescription& description) {
  for (const Step& step : steps) description.normalizer.push_back(TRY(read_normalizer_step(step)));
  return {};
}

Result<Split> read_split(const Step& step) {
  Split split;
  if (step.type == "Digits") {
    split.pattern.text = TRY(flag_field(step.settings, "individual_digits", false)) ? R"(\p{N})" : R"(\p{N}+)";
    return split;
  }
  if (step.type == "Punctuation") {
    split.pattern.text = R"([\p{P}$+<=>^`|~])";
  } else if (step.type == "Split") {
    split.pattern = TRY(read_pattern(step.settings));
    split.invert = TRY(flag_field(step.settings, "invert", false));
  } else {
    return unsupported("type", step.type);
  }
  split.behavior = TRY(read_behavior(step.settings));
  return split;
}

Status read_pre_tokenizer(std::span<const Step> steps, TokenizerDescription& description) {
  std::vector<PreTokenizerStep>& result = description.pre_tokenizer;
  for (const Step& step : steps) {
    if (step.type == "ByteLevel") {
      if (TRY(flag_field(step.settings, "add_prefix_space", true))) result.emplace_back(MarkSpaces{" "});
      if (TRY(flag_field(step.settings, "use_regex", true))) result.emplace_back(Split{{kGpt2Words}});
      result.emplace_back(SpellBytes{});
    } else if (step.type == "Metaspace") {
      const MarkSpaces mark = TRY(read_metaspace(step.settings));
      result.emplace_back(mark);
      if (!TRY(flag_field(step.settings, "split", true))) continue;
      result.emplace_back(Split{{mark.marker, false}, SplitBehavior::merged_with_next});
    } else {
      result.emplace_back(TRY(read_split(step)));
    }
  }
  return {};
}

Status read_template_token(const Json& settings, const Json& piece, std::vector<TokenId>& ids) {
  const std::string name = TRY(text_field(field(piece, "SpecialToken"), "id"));
  const std::span<const Json> listed = TRY(list_field(field(field(settings, "special_tokens"), name), "ids"));
  for (const Json& id : listed) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() >= kMaxVocabularySize) return unsupported("id", id.dump());
    ids.push_back(id.get<TokenId>());
  }
  if (ids.size() <= kMaxTemplateTokens) return {};
  return fail(ErrorKind::bad_input, "the template adds more tokens than the limit of {}", kMaxTemplateTokens);
}

Status read_post_processor(std::span<const Step> steps, TokenizerDescription& description) {
  int texts = 0;
  for (const Step& step : steps) {
    if (step.type == "ByteLevel") continue;  // changes offsets only
    if (step.type != "TemplateProcessing") return unsupported("type", step.type);
    const std::span<const Json> pieces = TRY(list_field(step.settings, "single"));
    for (const Json& piece : pieces) {
      if (piece.contains("Sequence")) {
        ++texts;
      } else {
        TRY(read_template_token(step.settings, piece, texts == 0 ? description.before_text : description.after_text));
      }
    }
    if (texts != 1) return fail(ErrorKind::unsupported, "the templates hold the text {} times, not once", texts);
  }
  return {};
}

Status read_space_decoder(const Step& step, Decoding& decoding) {
  if (step.type == "Metaspace") {
    const MarkSpaces mark = TRY(read_metaspace(step.settings));
    decoding.space_marker = mark.marker;
    if (mark.scheme != PrependScheme::never) decoding.leading_space = LeadingSpace::markers_of_first_token_dropped;
    return {};
  }
  const Pattern pattern = TRY(read_pattern(step.settings));
  if (pattern.is_regex || field(step.settings, "content") != " ") return unsupported("Replace of", pattern.text);
  decoding.space_marker = pattern.text;
  return {};
}

Status read_strip_decoder(const Json& settings, Decoding& decoding) {
  const int64_t start = TRY(integer_field(settings, "start"));
  if (start == 0 && field(settings, "stop") == 0) return {};
  if (start != 1 || field(settings, "stop") != 0 || field(settings, "content") != " " ||
      decoding.leading_space != LeadingSpace::kept) {
    return fail(ErrorKind::unsupported, "a 'Strip' of anything but one leading space is not supported");
  }
  decoding.leading_space = LeadingSpace::one_dropped;
  return {};
}

/// Takes the orders that can be decoded a token at a time.
Status read_decoder(std::span<const Step> steps, TokenizerDescription& description) {
  if (steps.empty()) return fail(ErrorKind::unsupported, "there is none, so tokens cannot be turned into text");
  Decoding& decoding = description.decoding;
  size_t next = 0;
  const auto take = [&](std::string_view type) {
    const bool found = next < steps.size() && steps[next].type == type;
    if (found) ++next;
    return found;
  };
  decoding.spelled_bytes = take("ByteLevel");
  if (!decoding.spelled_bytes) {
    if (take("Replace") || take("Metaspace")) TRY(read_space_decoder(steps[0], decoding));
    decoding.byte_fallback = take("ByteFallback");
    if (take("Fuse") && take("Strip")) TRY(read_strip_decoder(steps[next - 1].settings, decoding));
  }
  if (next == steps.size()) return {};
  return fail(ErrorKind::unsupported, "the type '{:.40}' is not supported as step {}", steps[next].type, next + 1);
}

struct Stage {
  const char* key;
  const char* list_key;
  Status (*read)(std::span<const Step>, TokenizerDescription&);
};

constexpr std::array kStages{
    Stage{"normalizer", "normalizers", read_normalizer},
    Stage{"pre_tokenizer", "pretokenizers", read_pre_tokenizer},
    Stage{"post_processor", "processors", read_post_processor},
    Stage{"decoder", "decoders", read_decoder},
};

Result<BpeOptions> read_model(const Json& model) {
  const std::string type = TRY(text_field(model, "type", "BPE"));  // GPT-2's own file is older than this field
  if (type != "BPE") return fail(ErrorKind::unsupported, "the model '{:.40}' is not supported, only BPE", type);
  for (const char* key : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = field(model, key);
    if (!value.is_null() && value != 0 && value != Json("")) return unsupported("BPE setting", key);
  }
  BpeOptions options;
  if (!field(model, "unk_token").is_null()) options.unknown_token = TRY(text_field(model, "unk_token"));
  options.fuse_unknown = TRY(flag_field(model, "fuse_unk", false));
  options.byte_fallback = TRY(flag_field(model, "byte_fallback", false));
  options.ignore_merges = TRY(flag_field(model, "ignore_merges", false));
  return options;
}

Status read_added_tokens(const Json& root, std::vector<AddedToken>& tokens) {
  if (field(root, "added_tokens").is_null()) return {};
  const std::span<const Json> entries = TRY(list_field(root, "added_tokens"));
  for (const Json& entry : entries) {
    tokens.push_back(TRY(read_added_token(entry)));
    tokens.back().stated_id = TRY(integer_field(entry, "id"));
  }
  return {};
}

}  // namespace

Status read_pipeline(std::string_view json, TokenizerDescription& description) {
  const Json root = TRY(parse_json(json));
  description.bpe = TRY(read_model(field(root, "model")));
  for (const Stage& stage : kStages) {
    std::vector<Step> steps;
    Status status = flatten(field(root, stage.key), stage.list_key, steps);
    if (status) status = stage.read(steps, description);
    if (!status) return within(stage.key, status.error());
  }
  const Status added = read_added_tokens(root, description.added_tokens);
  if (!added) return within("added_tokens", added.error());
  return {};
}

}  // namespace lanefold
