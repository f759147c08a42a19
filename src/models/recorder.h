#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/safetensors.h"
#include "models/model.h"

namespace lanefold {

/// Where a model's weights come from.
struct WeightSource {
  std::string name;  // starts each error
  Tensors tensors;
  std::optional<DType> seeded;  // if given, any weight that is asked for is made up, in this type
};

/// What a family expects of a tensor.
struct TensorRequest {
  std::string name;
  std::vector<uint64_t> shape;  // of one or two dimensions
  float seeded_mean = 0;
};

/// One run of a family's function: the program so far, and which tensors it has accounted for.
/// Like the program, it goes on past an error.
class Recorder {
 public:
  /// `source` must outlive this.
  Recorder(const WeightSource& source, DType operand_type, int context)
      : source_(source), recording_{Program(operand_type)}, context_(context) {}

  Program& program() { return recording_.program; }
  /// The most tokens that a sequence will have.
  int context() const { return context_; }

  /// After an error this is a stand-in of the shape asked for.
  Weight take(const TensorRequest& request);
  /// The tensor called `path`, and those whose names go on from it after a dot.
  std::vector<std::string_view> names_under(const std::string& path) const;
  void account_for(std::string_view name) { accounted_.emplace(name); }

  /// A vector that is computed from the config. Layers that ask for the same numbers share one weight.
  WeightId constant(std::string name, const std::vector<float>& numbers);
  /// A note that was made already is not repeated.
  void note(std::string text);

  /// Gives the first error, or else one for a tensor that nothing accounted for.
  Result<Recording> finish() &&;

 private:
  Result<const Tensor*> find(const TensorRequest& request) const;

  const WeightSource& source_;
  Recording recording_;
  int context_;
  std::set<std::string, std::less<>> accounted_;
  std::map<std::vector<float>, WeightId> constants_;
};

}  // namespace lanefold
