#include "models/blocks/tokens.h"

namespace lanefold {

TokenTables load_token_tables(const Scope& embedding, const Scope& head, const TokenConfig& config) {
  const auto load = [&](const Scope& table) { return table.add(table.matrix(config.vocabulary, config.width)); };
  if (!config.tied || (embedding.exists() && head.exists())) return {load(embedding), load(head)};
  const WeightId table = load(head.exists() ? head : embedding);
  return {table, table};
}

Stream embed(Program& program, const TokenTables& tables, float scale) {
  return {&program, record(program, Embed{.table = tables.embedding, .scale = scale})};
}

Stream embed_positions(const Scope& weights, int positions, int width) {
  const WeightId table = weights.add(weights.matrix(positions, width));
  return {&weights.program(), record(weights.program(), Embed{.table = table, .by_position = true})};
}

Stream output_rows(const Stream& x) { return {x.program, record(*x.program, SelectRows{x.value})}; }

void predict(Program& program, const BlockInput& x, const TokenTables& tables, float soft_cap) {
  ValueId logits = record(program, FusedLinear{x.value, x.norm, {tables.head}});
  if (soft_cap > 0) logits = record(program, SoftCap{logits, soft_cap});
  record_sampler(program, logits);
}

}  // namespace lanefold
