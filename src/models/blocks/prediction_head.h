#pragma once

// A multi-token prediction head is one more layer. From a token and the hidden state that predicted it, it guesses the
// token after. It shares the model's tables. Of several such layers only the first is run.

#include "models/blocks/tokens.h"

namespace lanefold {

struct PredictionHead {
  Scope embedding_norm;
  Scope hidden_norm;
  Scope projection;
  Scope layer;
  Scope final_norm;
};

/// Finds the head of a model with this many layers, under GLM's names or Qwen's, and accounts for its tensors.
PredictionHead find_prediction_head(const Scope& weights, int layers);

/// The stream that enters the head's layer.
Stream join_token_and_hidden(const PredictionHead& head, const TokenTables& tables, const NormConfig& norm);

/// Ends a model or its head with the last norm and `predict`, and keeps the hidden states if a head will read them.
void predict_with_hidden(const Stream& x, const Scope& final_norm, const NormConfig& norm, const TokenTables& tables);

}  // namespace lanefold
