#include "models/scope.h"

#include "checkpoint/known_formats.h"

namespace lanefold {

Scope Scope::operator/(std::string_view child) const {
  Scope scope = *this;
  if (!path_.empty()) scope.path_ += '.';
  scope.path_ += child;
  return scope;
}

std::vector<Scope> Scope::list(std::string_view child, int count) const {
  std::vector<Scope> scopes;
  for (int i = 0; i < count; ++i) {
    scopes.push_back(*this / child / std::to_string(i));
    scopes.back().index_ = i;
  }
  return scopes;
}

void Scope::ignore() const {
  for (const std::string_view name : recorder_->names_under(path_)) recorder_->account_for(name);
}

Weight Scope::take(std::string_view name, std::initializer_list<int> shape, float seeded_mean) const {
  return recorder_->take({(*this / name).path_, {shape.begin(), shape.end()}, seeded_mean});
}

Weight Scope::matrix(int outputs, int inputs) const { return recorder_->quantized(take("weight", {outputs, inputs})); }
Weight Scope::position_table(int positions, int width) const { return take("weight", {positions, width}); }
Weight Scope::gain(int size) const { return take("weight", {size}, 1); }
Weight Scope::bias(int size) const { return take("bias", {size}); }

Weight Scope::transposed_matrix(int outputs, int inputs) const {
  Weight weight = take("weight", {inputs, outputs});
  WeightPart& part = weight.parts.front();
  std::swap(part.rows, weight.columns);
  std::swap(part.row_stride, part.column_stride);
  if (part.codec) {
    program().refuse(
        refuse_format(part.name, "transposed " + part.format->name, "use its GGUF or MLX release").value());
  }
  return recorder_->quantized(weight);
}

Weight Scope::token_table(int tokens, int width) const {
  const std::optional<Format>& format = recorder_->source().quantize;
  return format && is_bitnet(format->scheme) ? take("weight", {tokens, width}) : matrix(tokens, width);
}

Weight stack(std::initializer_list<Weight> weights) {
  Weight stacked{.columns = weights.begin()->columns};
  for (const Weight& weight : weights) {
    stacked.parts.insert(stacked.parts.end(), weight.parts.begin(), weight.parts.end());
  }
  return stacked;
}

}  // namespace lanefold
