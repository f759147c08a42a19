#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "models/recorder.h"

namespace lanefold {

/// A module of the checkpoint, such as `model.layers.3.mlp`, from which blocks ask for weights by shape.
class Scope {
 public:
  explicit Scope(Recorder& recorder) : recorder_(&recorder) {}

  Scope operator/(std::string_view child) const;
  /// `child`.0, `child`.1 and so on.
  std::vector<Scope> list(std::string_view child, int count) const;
  /// Its place in the list that it came from.
  int index() const { return index_; }

  /// Whether the checkpoint has any tensor here. A seeded shape has none.
  bool exists() const { return !recorder_->names_under(path_).empty(); }
  /// Accounts for the tensors here without using them.
  void ignore() const;

  /// The module's `weight`, stored [outputs, inputs].
  Weight matrix(int outputs, int inputs) const;
  /// The same, but --quantize leaves it alone: a router is small, and its errors would change the choice of experts.
  Weight exact_matrix(int outputs, int inputs) const;
  /// The `weight` and the `bias` of a bank, by expert. After an error there is only one.
  std::vector<Weight> matrices(int experts, int outputs, int inputs) const;
  std::vector<Weight> biases(int experts, int size) const;
  /// The module's `weight`, stored [inputs, outputs].
  Weight transposed_matrix(int outputs, int inputs) const;
  /// The module's `weight`, with a row for each token or position.
  Weight token_table(int tokens, int width) const;
  Weight position_table(int positions, int width) const;
  /// A norm's `weight`.
  Weight gain(int size) const;
  Weight bias(int size) const;
  /// All the numbers of the tensor `name`. A seeded one lies about `seeded_mean`.
  Weight vector(std::string_view name, std::initializer_list<int> shape, float seeded_mean = 0) const;

  WeightId add(Weight weight) const { return program().add(std::move(weight)); }
  /// Reads a vector now, and adds what `change` makes of each number.
  WeightId add(const Weight& vector, const std::function<float(float)>& change) const;
  Program& program() const { return recorder_->program(); }
  Recorder& recorder() const { return *recorder_; }

 private:
  TensorRequest request(std::string_view name, std::initializer_list<int> shape) const;

  Recorder* recorder_;
  std::string path_;
  int index_ = 0;
};

/// The rows of each in turn.
Weight stack(const std::vector<Weight>& weights);

}  // namespace lanefold
