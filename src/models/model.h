#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "models/registry.h"
#include "ops/program.h"

namespace lanefold {

/// What to record of a checkpoint.
enum class Part {
  model,
  tapped_model,     // which also keeps the hidden states that its prediction head reads
  prediction_head,  // the multi-token prediction layer
};

/// Pinned values with a row for each token, after the last norm.
struct HiddenValues {
  ValueId input = ValueId::none;  // of a prediction head
  ValueId output = ValueId::none;
};

struct Recording {
  Program program;                 // keeps the checkpoint's files mapped, so it may outlive the Model
  std::vector<std::string> notes;  // what the user must be told, such as that a vision tower is left out
  HiddenValues hidden;
  bool has_prediction_head = false;
};

/// A checkpoint whose config and tensor headers are known to fit its family. No weight has been read.
class Model {
 public:
  /// `path` is a folder or a GGUF file. `quantize` names a format for the 16- and 32-bit matrices to be rounded to.
  static Result<Model> open(const std::filesystem::path& path, std::string_view quantize = {});

  /// A well-known shape with seeded random weights, for timing. `format` is f16, bf16, f32 or a quantised one. If it is
  /// empty, that of the real model is taken.
  static Result<Model> from_shape(std::string_view name, std::string_view format, std::optional<int> layers = {});

  std::string_view family() const;
  int vocabulary() const;
  /// The most tokens that the model was trained to see.
  int max_context() const;
  bool has_prediction_head() const;

  /// The model, sampler included, for sequences of at most `context` tokens. More than max_context() is refused.
  Result<Recording> record(int context, Part part = Part::model) const;

 private:
  struct Source;

  explicit Model(std::shared_ptr<const Source> source) : source_(std::move(source)) {}
  static Result<Model> check(Source source);

  std::shared_ptr<const Source> source_;
};

/// The names that Model::from_shape takes.
std::vector<std::string_view> shape_names();

/// The format that a value of --quantize names.
Result<Format> find_quantizable(std::string_view name);

}  // namespace lanefold
