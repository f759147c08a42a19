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

TensorRequest Scope::request(std::string_view name, std::initializer_list<int> shape) const {
  return {(*this / name).path_, {shape.begin(), shape.end()}};
}

Weight Scope::exact_matrix(int outputs, int inputs) const {
  return recorder_->take(request("weight", {outputs, inputs}));
}

Weight Scope::vector(std::string_view name, std::initializer_list<int> shape, float seeded_mean) const {
  TensorRequest numbers = request(name, shape);
  numbers.is_matrix = false;
  numbers.seeded_mean = seeded_mean;
  return recorder_->take(numbers);
}

Weight Scope::matrix(int outputs, int inputs) const { return recorder_->quantized(exact_matrix(outputs, inputs)); }
Weight Scope::position_table(int positions, int width) const { return exact_matrix(positions, width); }
Weight Scope::gain(int size) const { return vector("weight", {size}, 1); }
Weight Scope::bias(int size) const { return vector("bias", {size}); }

std::vector<Weight> Scope::matrices(int experts, int outputs, int inputs) const {
  std::vector<Weight> each = recorder_->take_each(request("weight", {experts, outputs, inputs}));
  for (Weight& matrix : each) matrix = recorder_->quantized(std::move(matrix));
  return each;
}

std::vector<Weight> Scope::biases(int experts, int size) const {
  TensorRequest numbers = request("bias", {experts, size});
  numbers.is_matrix = false;
  return recorder_->take_each(numbers);
}

WeightId Scope::add(const Weight& vector, const std::function<float(float)>& change) const {
  if (!program().status()) return add(vector);  // a stand-in, which may be huge
  std::vector<float> numbers = vector.read_all();
  for (float& number : numbers) number = change(number);
  return add(Weight::from_numbers(vector.name(), std::move(numbers)));
}

Weight Scope::transposed_matrix(int outputs, int inputs) const {
  Weight weight = exact_matrix(inputs, outputs);  // NOLINT(readability-suspicious-call-argument): it is transposed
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
  return format && is_bitnet(format->scheme) ? exact_matrix(tokens, width) : matrix(tokens, width);
}

Weight stack(const std::vector<Weight>& weights) {
  Weight stacked{.columns = weights.front().columns};
  for (const Weight& weight : weights) {
    stacked.parts.insert(stacked.parts.end(), weight.parts.begin(), weight.parts.end());
  }
  return stacked;
}

}  // namespace lanefold
