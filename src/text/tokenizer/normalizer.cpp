#include "text/tokenizer/normalizer.h"

#include <algorithm>

#include "text/tokenizer/unicode.h"

namespace lanefold {
namespace {

constexpr size_t kMaxGrowth = 12;  // NFKC can make UTF-8 eleven times longer

/// Copies a text from left to right, with some ranges replaced.
class Rewriter {
 public:
  Rewriter(const MarkedText& source, size_t max_bytes) : source_(source), max_bytes_(max_bytes) {}

  std::string_view source() const { return source_.bytes(); }

  Status replace(ByteRange range, std::string_view replacement) {
    result_.append(source_, {copied_, range.begin});
    result_.append(replacement, source_.has_literal(range));
    copied_ = range.end;
    if (result_.size() <= max_bytes_) return {};
    return fail(ErrorKind::bad_input, "the tokenizer's normalizer makes the text over {} times longer", kMaxGrowth);
  }

  MarkedText finish() && {
    result_.append(source_, {copied_, source_.size()});
    return std::move(result_);
  }

 private:
  const MarkedText& source_;
  size_t max_bytes_;
  MarkedText result_;
  size_t copied_ = 0;
};

/// Replaces only the bytes that differ, so that a literal mark does not spread to a special token beside it.
Status replace_difference(ByteRange range, std::string_view replacement, Rewriter& rewriter) {
  const std::string_view source = rewriter.source();
  for (; range.begin < range.end && replacement.starts_with(source[range.begin]); ++range.begin) {
    replacement.remove_prefix(1);
  }
  for (; range.begin < range.end && replacement.ends_with(source[range.end - 1]); --range.end) {
    replacement.remove_suffix(1);
  }
  return rewriter.replace(range, replacement);
}

/// ASCII is the same in every form and joins only to what follows it, so each run between is normalised alone.
Status rewrite(UnicodeForm form, Rewriter& rewriter) {
  const std::string_view text = rewriter.source();
  const auto is_ascii = [](char byte) { return static_cast<uint8_t>(byte) < 0x80; };
  for (size_t end = 0;;) {
    const size_t begin = std::find_if_not(text.begin() + end, text.end(), is_ascii) - text.begin();
    if (begin == text.size()) return {};
    end = std::find_if(text.begin() + begin, text.end(), is_ascii) - text.begin();
    const ByteRange run{begin == 0 ? 0 : begin - 1, end};
    TRY(replace_difference(run, to_form(form, slice(text, run)), rewriter));
  }
}

Status rewrite(const Prepend& step, Rewriter& rewriter) { return rewriter.replace({0, 0}, step.prefix); }

Status rewrite(const Normalizer::CompiledReplace& step, Rewriter& rewriter) {
  const std::vector<ByteRange> matches = TRY(step.regex.find_all(rewriter.source()));
  for (const ByteRange match : matches) TRY(rewriter.replace(match, step.replacement));
  return {};
}

}  // namespace

Result<Normalizer> Normalizer::build(const std::vector<NormalizerStep>& steps) {
  Normalizer normalizer;
  for (const NormalizerStep& step : steps) {
    if (const auto* replace = std::get_if<Replace>(&step)) {
      Regex regex = TRY(Regex::compile(replace->pattern));
      normalizer.steps_.emplace_back(CompiledReplace{std::move(regex), replace->replacement});
    } else if (const auto* prepend = std::get_if<Prepend>(&step)) {
      normalizer.steps_.emplace_back(*prepend);
    } else {
      normalizer.steps_.emplace_back(std::get<UnicodeForm>(step));
    }
  }
  return normalizer;
}

Result<MarkedText> Normalizer::apply(MarkedText text) const {
  const size_t max_bytes = (kMaxGrowth * text.size()) + kMaxTokenBytes;
  for (const auto& step : steps_) {
    if (text.size() == 0) break;
    Rewriter rewriter(text, max_bytes);
    TRY(std::visit([&](const auto& rule) { return rewrite(rule, rewriter); }, step));
    text = std::move(rewriter).finish();
  }
  return text;
}

}  // namespace lanefold
