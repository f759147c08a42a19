#include "text/tokenizer/tokenizer_json.h"

#include <simdjson.h>

#include "base/json.h"
#include "base/sizes.h"
#include "text/tokenizer/pipeline_json.h"

namespace lanefold {
namespace {

using simdjson::SUCCESS;
using simdjson::dom::array;
using simdjson::dom::element;
using simdjson::dom::object;

/// The JSON of the settings alone. They are small, and go to the parser that is the easier to use.
std::string settings_of(object root, object model) {
  std::string text = "{";
  const auto copy = [&](object from, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      element value;
      text += formatted("\"{}\":{},", key, from[key].get(value) == SUCCESS ? simdjson::minify(value) : "null");
    }
  };
  copy(root, {"added_tokens", "normalizer", "pre_tokenizer", "post_processor", "decoder"});
  text += "\"model\":{";
  copy(model, {"type", "dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk",
               "byte_fallback", "ignore_merges"});
  text.pop_back();
  return text + "}}";
}

Status read_vocabulary(object model, Vocabulary& vocabulary) {
  object entries;
  if (model["vocab"].get(entries) != SUCCESS) return fail(ErrorKind::bad_input, "the model has no 'vocab' object");
  vocabulary.reserve(entries.size());
  for (const auto [spelling, value] : entries) {
    int64_t id = 0;
    if (value.get(id) != SUCCESS) {
      return fail(ErrorKind::bad_input, "the id of the token '{:.40}' is not a whole number", spelling);
    }
    TRY(vocabulary.add(spelling, id));
  }
  return {};
}

/// A merge is written ["a", "b"], or in older files "a b".
Result<SpelledMerge> read_merge(element entry) {
  std::string_view left;
  std::string_view right;
  if (array pair; entry.get(pair) == SUCCESS) {
    if (pair.size() == 2 && pair.at(0).get(left) == SUCCESS && pair.at(1).get(right) == SUCCESS) {
      return SpelledMerge{left, right};
    }
  } else if (std::string_view both; entry.get(both) == SUCCESS) {
    const size_t space = both.find(' ');
    if (space != std::string_view::npos) return SpelledMerge{both.substr(0, space), both.substr(space + 1)};
  }
  return fail(ErrorKind::bad_input, "the merge {:.80} is not a pair of tokens", simdjson::minify(entry));
}

Status read_merges(object model, TokenizerDescription& description) {
  array entries;
  if (model["merges"].get(entries) != SUCCESS) return fail(ErrorKind::bad_input, "the model has no 'merges' list");
  std::vector<SpelledMerge> spelled;
  spelled.reserve(entries.size());
  for (const element entry : entries) spelled.push_back(TRY(read_merge(entry)));
  description.merges = TRY(description.vocabulary.find_merges(spelled));
  return {};
}

}  // namespace

Result<TokenizerDescription> parse_tokenizer_json(std::string_view text) {
  if (text.size() > kMaxTokenizerJsonBytes) {
    return fail(ErrorKind::bad_input, "larger than the limit of {}", in_binary_units(kMaxTokenizerJsonBytes));
  }
  simdjson::dom::parser parser;
  element document;
  simdjson::error_code problem = parser.allocate(text.size(), kMaxJsonDepth);
  if (problem == SUCCESS) problem = parser.parse(text.empty() ? "" : text.data(), text.size()).get(document);
  if (problem != SUCCESS) {
    return fail(ErrorKind::bad_input, "not valid JSON ({}); download it again", simdjson::error_message(problem));
  }
  object root;
  object model;
  if (document.get(root) != SUCCESS || root["model"].get(model) != SUCCESS) {
    return fail(ErrorKind::bad_input, "there is no 'model' object");
  }
  TokenizerDescription description;
  TRY(read_pipeline(settings_of(root, model), description));
  TRY(read_vocabulary(model, description.vocabulary));
  TRY(read_merges(model, description));
  return description;
}

}  // namespace lanefold
