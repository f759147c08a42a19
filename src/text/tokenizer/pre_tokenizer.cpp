#include "text/tokenizer/pre_tokenizer.h"

#include <algorithm>
#include <utility>

#include "text/tokenizer/marked_text.h"
#include "text/tokenizer/unicode.h"

namespace lanefold {
namespace {

constexpr int kMaxRespellings = 3;  // each can multiply the length of the text

/// Whether a stretch of text joins the one before it, given which of the two are delimiters.
bool joins_previous(SplitBehavior behavior, bool previous, bool current) {
  switch (behavior) {
    case SplitBehavior::contiguous: return previous == current;
    case SplitBehavior::merged_with_previous: return current && !previous;
    case SplitBehavior::merged_with_next: return previous && !current;
    case SplitBehavior::isolated:
    case SplitBehavior::removed: break;
  }
  return false;
}

std::vector<ByteRange> split_at(const std::vector<ByteRange>& matches, size_t size, SplitBehavior behavior,
                                bool invert) {
  std::vector<ByteRange> pieces;
  bool after_delimiter = false;
  const auto add = [&](ByteRange stretch, bool delimiter) {
    if (joins_previous(behavior, std::exchange(after_delimiter, delimiter), delimiter) && !pieces.empty()) {
      pieces.back().end = stretch.end;
    } else if (!delimiter || behavior != SplitBehavior::removed) {
      pieces.push_back(stretch);
    }
  };
  size_t done = 0;
  for (const ByteRange match : matches) {
    if (done < match.begin) add({done, match.begin}, invert);
    add(match, !invert);
    done = match.end;
  }
  if (done < size) add({done, size}, invert);
  return pieces;
}

std::string mark_spaces(const MarkSpaces& step, std::string_view piece, bool starts_text) {
  std::string marked = replaced(piece, " ", step.marker);
  const bool wanted = step.scheme == PrependScheme::always || (step.scheme == PrependScheme::first && starts_text);
  if (wanted && !marked.starts_with(step.marker)) marked.insert(0, step.marker);
  return marked;
}

}  // namespace

Result<PreTokenizer> PreTokenizer::build(const std::vector<PreTokenizerStep>& steps) {
  const auto respells = [](const PreTokenizerStep& step) { return !std::holds_alternative<Split>(step); };
  if (std::ranges::count_if(steps, respells) > kMaxRespellings) {
    return fail(ErrorKind::unsupported, "the pre-tokenizer respells the text more often than the limit of {} times",
                kMaxRespellings);
  }
  PreTokenizer result;
  for (const PreTokenizerStep& step : steps) {
    if (const auto* split = std::get_if<Split>(&step)) {
      Regex regex = TRY(Regex::compile(split->pattern));
      result.steps_.emplace_back(CompiledSplit{std::move(regex), split->behavior, split->invert});
    } else if (const auto* mark = std::get_if<MarkSpaces>(&step)) {
      result.steps_.emplace_back(*mark);
    } else {
      result.steps_.emplace_back(SpellBytes{});
    }
  }
  return result;
}

Status PreTokenizer::run_from(size_t step, std::string_view piece, bool starts_text, const WordSink& sink) const {
  if (piece.empty()) return {};
  if (step == steps_.size()) {
    sink(piece);
    return {};
  }
  if (const auto* split = std::get_if<CompiledSplit>(&steps_[step])) {
    const std::vector<ByteRange> matches = TRY(split->regex.find_all(piece));
    for (const ByteRange part : split_at(matches, piece.size(), split->behavior, split->invert)) {
      TRY(run_from(step + 1, slice(piece, part), starts_text && part.begin == 0, sink));
    }
    return {};
  }
  const auto* mark = std::get_if<MarkSpaces>(&steps_[step]);
  const std::string respelled = mark != nullptr ? mark_spaces(*mark, piece, starts_text) : spell_bytes(piece);
  return run_from(step + 1, respelled, starts_text, sink);
}

}  // namespace lanefold
