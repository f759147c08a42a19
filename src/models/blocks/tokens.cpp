#include "models/blocks/tokens.h"

namespace lanefold {

TokenTables load_token_tables(const Scope& embedding, const Scope& head, const TokenConfig& config) {
  const auto load = [&](const Scope& table) { return table.add(table.token_table(config.vocabulary, config.width)); };
  if (!config.tied || (embedding.exists() && head.exists())) return {load(embedding), load(head)};
  const WeightId table = load(head.exists() ? head : embedding);
  return {table, table};
}

Stream embed(Recorder& recorder, const TokenTables& tables, float scale) {
  return {&recorder, record(recorder.program(), Embed{.table = tables.embedding, .scale = scale})};
}

Stream embed_positions(const Scope& weights, int positions, int width) {
  const WeightId table = weights.add(weights.position_table(positions, width));
  return {&weights.recorder(), record(weights.program(), Embed{.table = table, .by_position = true})};
}

Stream output_rows(const Stream& x) { return {x.recorder, record(x.program(), SelectRows{x.value})}; }

void predict(Recorder& recorder, const BlockInput& x, const TokenTables& tables, float soft_cap) {
  Program& program = recorder.program();
  ValueId logits = recorder.linear({x.value, x.norm, {tables.head}});
  if (soft_cap > 0) logits = record(program, SoftCap{logits, soft_cap});
  record_sampler(program, logits);
}

}  // namespace lanefold
