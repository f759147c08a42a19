#include "text/tokenizer/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "text/tokenizer/unicode.h"

namespace lanefold {
namespace {

// One search may take this many steps. Real patterns pass over a run of text a few times at most.
constexpr uint64_t kStepsPerSearch = 1'000'000;
constexpr uint64_t kStepsPerByte = 16;

std::string message_of(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// The piece of syntax at the start of `rest`: an escape, a whole \p{...} or \x{...}, or one byte.
std::string_view next_element(std::string_view rest) {
  if (rest[0] != '\\') return rest.substr(0, 1);
  const bool braced = rest.starts_with("\\p{") || rest.starts_with("\\P{") || rest.starts_with("\\x{");
  return rest.substr(0, braced ? std::min(rest.find('}'), rest.size()) + 1 : 2);
}

/// Whether the two libraries part ways at the start of `rest`.
bool is_read_differently(std::string_view rest, bool in_class) {
  if (rest.size() < 2) return false;
  if (rest[0] == '\\') {
    return std::isalpha(static_cast<uint8_t>(rest[1])) != 0 &&
           std::string_view("AdDfnpPrsStxzZ").find(rest[1]) == std::string_view::npos;
  }
  if (in_class) return rest[0] == '[' || rest.starts_with("&&");
  return rest.starts_with("}+") || rest.starts_with("(?m") || rest.starts_with("(*");
}

Result<std::string> to_pcre_syntax(std::string_view pattern) {
  std::string translated;
  bool in_class = false;
  for (std::string_view rest = pattern; !rest.empty();) {
    if (is_read_differently(rest, in_class)) {
      return fail(ErrorKind::unsupported, "the pattern '{:.200}' uses '{:.2}', which is not supported", pattern, rest);
    }
    const std::string_view element = next_element(rest);
    rest.remove_prefix(element.size());
    if (element == "[" || element == "]") in_class = element == "[";
    // PCRE2's own \s also takes U+180E, which stopped being a space in Unicode 6.3.
    if (element == "\\s") {
      translated += "\\p{White_Space}";
    } else if (element == "\\S") {
      translated += "\\P{White_Space}";
    } else {
      translated += element;
    }
  }
  return translated;
}

/// What a search writes to. Each thread keeps one, since most texts searched are single words.
struct Workspace {
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match{pcre2_match_data_create(1, nullptr),
                                                                       pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, void (*)(pcre2_match_context*)> limits{pcre2_match_context_create(nullptr),
                                                                              pcre2_match_context_free};
};

}  // namespace

Result<Regex> Regex::compile(const Pattern& pattern) {
  std::string source = pattern.text;
  if (pattern.is_regex) source = TRY(to_pcre_syntax(pattern.text));
  const uint32_t options = PCRE2_UTF | (pattern.is_regex ? PCRE2_UCP | PCRE2_MULTILINE : PCRE2_LITERAL);
  int problem = 0;
  size_t offset = 0;
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), options, &problem, &offset, nullptr);
  if (code == nullptr) {
    return fail(ErrorKind::bad_input, "the pattern '{:.200}' is not valid: {}", pattern.text, message_of(problem));
  }
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // where this fails, PCRE2 interprets, with the same results
  Regex regex;
  regex.code_.reset(code, pcre2_code_free);
  return regex;
}

Result<std::vector<ByteRange>> Regex::find_all(std::string_view text) const {
  thread_local const Workspace workspace;
  const uint64_t steps = std::min<uint64_t>(kStepsPerSearch + (kStepsPerByte * text.size()), UINT32_MAX);
  pcre2_set_match_limit(workspace.limits.get(), static_cast<uint32_t>(steps));
  const size_t* found = pcre2_get_ovector_pointer(workspace.match.get());
  std::vector<ByteRange> matches;
  for (size_t start = 0; start <= text.size();) {
    const int outcome = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), start,
                                    PCRE2_NO_UTF_CHECK, workspace.match.get(), workspace.limits.get());
    if (outcome == PCRE2_ERROR_NOMATCH) break;
    if (outcome < 0) {
      return fail(ErrorKind::bad_input, "the tokenizer's pattern is too costly for this text: {}", message_of(outcome));
    }
    if (!matches.empty() && found[1] == matches.back().end) {  // an empty match that touches the last does not count
      start += std::max<size_t>(1, first_character(text.substr(start)).size());
    } else {
      matches.push_back({found[0], found[1]});
      start = found[1];
    }
  }
  return matches;
}

}  // namespace lanefold
