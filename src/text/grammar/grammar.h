#pragma once

// XGrammar, behind Results.

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "text/grammar/structure.h"
#include "text/tokenizer/tokenizer.h"

namespace xgrammar {
class CompiledGrammar;
class GrammarMatcher;
}  // namespace xgrammar

namespace lanefold {

struct Grammar {
  std::shared_ptr<const xgrammar::CompiledGrammar> compiled;
  std::vector<std::string> gaps;  // a sentence for each thing in the schemas that is not enforced
};

/// Makes the grammars of one model, and keeps the latest. Any number of threads may use it at once.
class Grammars {
 public:
  /// `vocabulary` is the model's, which may differ from its tokenizer's. A reply ends with one of `stop_tokens`.
  Grammars(Tokenizer tokenizer, ReplyFormat format, int vocabulary, std::vector<TokenId> stop_tokens);

  /// `format` is the model's, or that of raw text.
  Result<Grammar> compile(const Structure& structure, const ReplyFormat& format) const;

 private:
  struct Compilers;
  Compilers& compilers() const;

  Tokenizer tokenizer_;
  ReplyFormat format_;
  int vocabulary_;
  std::vector<TokenId> stop_tokens_;
  mutable std::once_flag made_;  // sorting the vocabulary takes a while, and most servers never need it
  mutable std::shared_ptr<Compilers> compilers_;
};

/// One reply's place in a grammar. The functions are those of the engine's Constraint.
class GrammarMatcher {
 public:
  explicit GrammarMatcher(const Grammar& grammar);

  bool fill(std::span<uint32_t> mask);
  bool accept(TokenId token);
  void roll_back(int count);

 private:
  std::shared_ptr<xgrammar::GrammarMatcher> matcher_;
};

}  // namespace lanefold
