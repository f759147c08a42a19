#include "models/blocks/prediction_head.h"

#include "checkpoint/known_formats.h"
#include "ops/derived_weights.h"

namespace lanefold {
namespace {

/// The projection reads the two inputs side by side, which is the sum of its halves' products.
std::pair<Projection, Projection> load_halves(const Scope& projection, int width) {
  Recorder& recorder = projection.recorder();
  const Weight whole = projection.exact_matrix(width, 2 * width);
  if (const std::optional<Format>& format = whole.parts.front().format;
      format && width % std::max(column_unit(format->scheme), format->scheme.group) != 0) {
    recorder.program().refuse(
        fail(ErrorKind::unsupported, "the blocks of {} cannot be cut at column {}", whole.name(), width).value());
  }
  const auto half = [&](int first) { return projection.add(recorder.quantized(slice_columns(whole, first, width))); };
  return {{half(0)}, {half(width)}};
}

}  // namespace

PredictionHead find_prediction_head(const Scope& weights, int layers) {
  const Scope next = weights / "model.layers" / std::to_string(layers);
  const Scope own = (weights / "model.mtp").exists() ? weights / "model.mtp" : weights / "mtp";
  const bool is_next_layer = (next / "eh_proj").exists();
  const Scope& holder = is_next_layer ? next : own;
  holder.ignore();
  weights.recorder().recording().has_prediction_head = holder.exists();
  if (is_next_layer) return {next / "enorm", next / "hnorm", next / "eh_proj", next, next / "shared_head.norm"};
  return {own / "pre_fc_norm_embedding", own / "pre_fc_norm_hidden", own / "fc", own / "layers.0", own / "norm"};
}

Stream join_token_and_hidden(const PredictionHead& head, const TokenTables& tables, const NormConfig& norm) {
  Recorder& recorder = head.layer.recorder();
  const Stream token = embed(recorder, tables);
  const ValueId hidden = recorder.recording().hidden.input = recorder.program().input(token.width());
  const auto [of_token, of_hidden] = load_halves(head.projection, token.width());
  Stream x = result_of(recorder, {token.value, {of_token, load_norm(head.embedding_norm, token.width(), norm)}});
  x += BlockOutput{hidden, {of_hidden, load_norm(head.hidden_norm, token.width(), norm)}};
  return x;
}

void predict_with_hidden(const Stream& x, const Scope& final_norm, const NormConfig& norm, const TokenTables& tables) {
  Recorder& recorder = *x.recorder;
  if (recorder.part() != Part::model) {
    recorder.recording().hidden.output = x.program().pin(normed(x, final_norm, norm).value);
  }
  predict(recorder, rms_norm(output_rows(x), final_norm, norm), tables);
}

}  // namespace lanefold
