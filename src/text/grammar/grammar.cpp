#include "text/grammar/grammar.h"

#include <xgrammar/xgrammar.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "base/sizes.h"
#include "text/grammar/schema.h"
#include "text/tokenizer/stream_decoder.h"

namespace lanefold {
namespace {

constexpr int64_t kGrammarCacheBytes = int64_t{64} << 20;
constexpr size_t kMostGaps = 8;

/// Where XGrammar's warnings go while this thread compiles.
thread_local std::vector<std::string>* heard_gaps = nullptr;

void add_gap(std::vector<std::string>& gaps, const std::string& gap) {
  if (gaps.size() < kMostGaps && std::ranges::count(gaps, gap) == 0) gaps.push_back(gap);
}

Result<std::vector<std::string>> check_schemas(const Structure& structure) {
  std::vector<Structure::Function> schemas = structure.functions;
  if (structure.answer) schemas.push_back({"the answer", structure.answer});
  std::vector<std::string> gaps;
  size_t bytes = 0;
  for (const auto& [name, schema] : schemas) {
    bytes += schema->dump().size();
    if (bytes > kMostSchemaBytes) {
      return fail(ErrorKind::bad_input, "the schemas are larger than the limit of {}",
                  in_binary_units(kMostSchemaBytes));
    }
    const Result<std::vector<std::string>> found = check_schema(*schema);
    if (!found) return within("the schema of " + name, found.error());
    for (const std::string& gap : *found) add_gap(gaps, gap);
  }
  return gaps;
}

}  // namespace

struct Grammars::Compilers {
  explicit Compilers(const xgrammar::TokenizerInfo& info)
      : caching(info, 1, true, kGrammarCacheBytes), plain(info, 1, false) {}

  /// XGrammar 0.2.8 fails to make a cache key for some patterns that count beyond 128, such as [a-z]{1,255}.
  xgrammar::CompiledGrammar compile(const xgrammar::Grammar& grammar) {
    try {
      return caching.CompileGrammar(grammar);
    } catch (const std::runtime_error&) {
      return plain.CompileGrammar(grammar);
    }
  }

  xgrammar::GrammarCompiler caching;
  xgrammar::GrammarCompiler plain;
};

Grammars::Grammars(Tokenizer tokenizer, ReplyFormat format, int vocabulary, std::vector<TokenId> stop_tokens)
    : tokenizer_(std::move(tokenizer)),
      format_(std::move(format)),
      vocabulary_(vocabulary),
      stop_tokens_(std::move(stop_tokens)) {}

/// A token with no bytes is never allowed. That is so for the special ones, but for those that spell a marker.
Grammars::Compilers& Grammars::compilers() const {
  std::call_once(made_, [this] {
    std::vector<std::string> tokens(vocabulary_);
    for (TokenId id = 0; id < vocabulary_; ++id) {
      const std::string_view spelling = tokenizer_.spelling(id);
      const bool begins_code = format_.calls == CallSyntax::llama && spelling == format_.call_start;
      if (!tokenizer_.is_special(id) || (format_.reads(spelling) && !begins_code))
        tokens[id] = bytes_of(tokenizer_, id);
    }
    const xgrammar::TokenizerInfo info(tokens, xgrammar::VocabType::RAW, vocabulary_, stop_tokens_);
    compilers_ = std::make_shared<Compilers>(info);
  });
  return *compilers_;
}

Result<Grammar> Grammars::compile(const Structure& structure, const ReplyFormat& format) const {
  if (stop_tokens_.empty()) {
    return fail(ErrorKind::unsupported, "the model names no token that ends a text, so a grammar could never end");
  }
  Grammar grammar{.gaps = TRY(check_schemas(structure))};
  const std::string tag = structural_tag(structure, format).dump();
  std::string problem;
  heard_gaps = &grammar.gaps;
  try {
    // The conversion is kept out of the cache, so that its warnings come each time.
    const auto converted = xgrammar::Grammar::FromStructuralTag(tag);
    if (const auto* error = std::get_if<xgrammar::StructuralTagError>(&converted)) {
      problem = std::visit([](const std::exception& cause) { return cause.what(); }, *error);
    } else {
      grammar.compiled = std::make_shared<xgrammar::CompiledGrammar>(compilers().compile(std::get<0>(converted)));
    }
  } catch (const std::exception& error) {
    problem = error.what();
  }
  heard_gaps = nullptr;
  if (!grammar.compiled) return fail(ErrorKind::bad_input, "the schema cannot be used: {:.300}", problem);
  return grammar;
}

GrammarMatcher::GrammarMatcher(const Grammar& grammar)
    : matcher_(std::make_shared<xgrammar::GrammarMatcher>(*grammar.compiled)) {}

/// A matcher that fails allows nothing, which ends its own request and no other.
bool GrammarMatcher::fill(std::span<uint32_t> mask) {
  int64_t words = std::ssize(mask);
  DLTensor tensor{
      .data = mask.data(), .device = {kDLCPU, 0}, .ndim = 1, .dtype = xgrammar::GetBitmaskDLType(), .shape = &words};
  try {
    return matcher_->FillNextTokenBitmask(&tensor);
  } catch (const std::runtime_error&) {
    std::ranges::fill(mask, 0);
    return true;
  }
}

bool GrammarMatcher::accept(TokenId token) {
  try {
    return matcher_->AcceptToken(token);
  } catch (const std::runtime_error&) {
    return false;
  }
}

void GrammarMatcher::roll_back(int count) { matcher_->Rollback(count); }

}  // namespace lanefold

/// XGrammar leaves these two to its user, under its own names.
namespace xgrammar {

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage)
[[noreturn]] void LogFatalImpl(const std::string& /*file*/, int /*line*/, const std::string& message) {
  throw std::runtime_error(message);
}

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage)
void LogMessageImpl(const std::string& /*file*/, int /*line*/, int /*level*/, const std::string& message) {
  if (lanefold::heard_gaps != nullptr) lanefold::add_gap(*lanefold::heard_gaps, message.substr(0, 300));
}

}  // namespace xgrammar
