#pragma once

// The two ends of a model: from tokens to the stream, and from the stream to tokens.

#include "models/blocks/stream.h"

namespace lanefold {

/// As many tokens as the sampler's sums can count.
constexpr int kMaxVocabulary = 1 << 23;

struct TokenConfig {
  int vocabulary = 1;
  int width = 1;      // of the stream
  bool tied = false;  // one table may serve as both the embedding and the head
};

struct TokenTables {
  WeightId embedding;
  WeightId head;
};

/// A tied checkpoint may hold either table, or both. Then both are used, since transformers unties them if they differ.
TokenTables load_token_tables(const Scope& embedding, const Scope& head, const TokenConfig& config);

Stream embed(Recorder& recorder, const TokenTables& tables, float scale = 1);

/// A table with a row for each position. The family must give `positions` as its context.
Stream embed_positions(const Scope& weights, int positions, int width);

/// Only the rows that need logits. It may come as soon as no later block mixes rows, which spares a prompt the last
/// MLP.
Stream output_rows(const Stream& x);

/// Ends the program with the logits and the sampler. A `soft_cap` of 0 is none.
void predict(Recorder& recorder, const BlockInput& x, const TokenTables& tables, float soft_cap = 0);

}  // namespace lanefold
