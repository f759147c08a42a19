#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/tokenizer/description.h"

namespace lanefold {

/// The tables of byte-pair encoding.
class Bpe {
 public:
  /// `vocabulary` must outlive this. Tokens that join it later are added tokens, which no word turns into.
  static Result<Bpe> build(const Vocabulary& vocabulary, const std::vector<Merge>& merges, const BpeOptions& options);

 private:
  friend class WordEncoder;

  struct RankedMerge : Merge {
    uint32_t rank = 0;
  };

  /// The slot that holds this pair's merge, or the free one where it belongs.
  size_t slot_of(TokenId left, TokenId right) const;
  TokenId find(std::string_view spelling) const;

  const Vocabulary* vocabulary_ = nullptr;
  TokenId end_of_words_ = 0;
  BpeOptions options_;
  TokenId unknown_ = kNoToken;
  std::array<TokenId, 256> byte_tokens_{};  // <0x00> to <0xFF>
  std::vector<RankedMerge> slots_;          // linear probing; a power of two, at most two thirds full
};

/// Turns words into tokens in n log n time, with working memory that it keeps from word to word.
class WordEncoder {
 public:
  /// No merge yields a token whose flag is set in `forbidden`, which is indexed by id.
  WordEncoder(const Bpe& bpe, const std::vector<bool>* forbidden) : bpe_(bpe), forbidden_(forbidden) {}

  void encode(std::string_view word, std::vector<TokenId>& ids);

  /// Whether a character was left out, because the vocabulary has no way to write it.
  bool dropped_text() const { return dropped_text_; }

 private:
  struct Symbol {
    TokenId id;  // kNoToken once merged into the symbol before
    int32_t previous;
    int32_t next;
  };
  struct Candidate {
    uint64_t order;  // the merge's rank, then the place of its left symbol
    const Merge* merge;

    bool operator<(const Candidate& other) const { return order > other.order; }  // a heap's top is its greatest
  };

  bool allows(TokenId id) const { return id != kNoToken && (forbidden_ == nullptr || !(*forbidden_)[id]); }
  void add_symbol(TokenId id);
  bool add_bytes(std::string_view character);
  void add_characters(std::string_view word);
  void propose(int32_t left);
  void apply_merges();

  const Bpe& bpe_;
  const std::vector<bool>* forbidden_;
  std::vector<Symbol> symbols_;  // a linked list
  std::vector<Candidate> candidates_;
  bool dropped_text_ = false;
};

}  // namespace lanefold
