#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/stored_weights.h"
#include "models/model.h"

namespace lanefold {

/// Where a model's weights come from.
struct WeightSource : StoredWeights {
  std::optional<DType> seeded;     // if given, any weight that is asked for is made up, in this type
  std::optional<Format> quantize;  // what becomes of the matrices that are not quantised already
};

/// What a family expects of a tensor.
struct TensorRequest {
  std::string name;
  std::vector<uint64_t> shape;
  bool is_matrix = true;  // otherwise its numbers make one vector, whatever its shape
  float seeded_mean = 0;
};

/// One run of a family's function: the program so far, and which tensors it has accounted for.
/// Like the program, it goes on past an error.
class Recorder {
 public:
  /// `source` must outlive this.
  Recorder(const WeightSource& source, DType operand_type, int context, Part part = Part::model)
      : source_(source), recording_{Program(operand_type), source.notes}, context_(context), part_(part) {}

  Recording& recording() { return recording_; }
  Program& program() { return recording_.program; }
  const WeightSource& source() const { return source_; }
  /// The most tokens that a sequence will have.
  int context() const { return context_; }
  Part part() const { return part_; }

  /// After an error this is a stand-in of the shape asked for.
  Weight take(const TensorRequest& request);
  /// Cuts a stored tensor along its first dimension. After an error this is one stand-in.
  std::vector<Weight> take_each(const TensorRequest& request);
  /// A matrix that was taken, in the format that the source asks for.
  Weight quantized(Weight matrix);
  /// The tensor called `path`, and those whose names go on from it after a dot.
  std::vector<std::string_view> names_under(const std::string& path) const;
  void account_for(std::string_view name) { accounted_.emplace(name); }

  /// Whether the checkpoint makes this projection a BitLinear, which takes its input as f32.
  bool quantizes_input(Projection projection) const;
  bool has_bit_linears() const { return !bit_linears_.empty(); }
  /// Records `op`, as a BitLinear if it is one.
  ValueId linear(const FusedLinear& op, DType type = DType::f32);

  /// A vector that is computed from the config. Layers that ask for the same numbers share one weight.
  WeightId constant(std::string name, const std::vector<float>& numbers);
  /// A note that was made already is not repeated.
  void note(std::string text);

  /// Gives the first error, or else one for a tensor that nothing accounted for.
  Result<Recording> finish() &&;

 private:
  Result<const Tensor*> find(const TensorRequest& request) const;
  Weight made_up(const TensorRequest& request, std::span<const uint64_t> shape) const;
  Status note_quantizing();

  const WeightSource& source_;
  Recording recording_;
  int context_;
  Part part_;
  std::set<std::string, std::less<>> accounted_;
  std::set<std::string> bit_linears_;
  int quantized_matrices_ = 0;
  int uneven_matrices_ = 0;  // left as they are, since their rows are not whole groups
  std::map<std::vector<float>, WeightId> constants_;
};

}  // namespace lanefold
