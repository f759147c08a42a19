#include "models/recorder.h"

#include <algorithm>

namespace lanefold {
namespace {

constexpr float kSeededDeviation = 0.02F;  // what transformers starts training from

std::string shown(const std::vector<uint64_t>& shape) {
  std::string sizes;
  for (const uint64_t size : shape) sizes += formatted("{}{}", sizes.empty() ? "" : ", ", size);
  return "[" + sizes + "]";
}

}  // namespace

Result<const Tensor*> Recorder::find(const TensorRequest& request) const {
  const auto found = source_.tensors.find(request.name);
  if (found == source_.tensors.end()) {
    return fail(ErrorKind::bad_input, "{} lacks the tensor {}; check that its config.json belongs with its weights",
                source_.name, request.name);
  }
  const Tensor& tensor = found->second;
  if (!tensor.type) {
    return fail(ErrorKind::unsupported, "{} holds {} as {}; use the model's f32, f16 or bf16 release", source_.name,
                request.name, tensor.type_name);
  }
  if (tensor.shape != request.shape) {
    return fail(ErrorKind::bad_input,
                "{} holds {} with the shape {} where {} is needed; check that its config.json belongs with its weights",
                source_.name, request.name, shown(tensor.shape), shown(request.shape));
  }
  return &tensor;
}

Weight Recorder::take(const TensorRequest& request) {
  account_for(request.name);
  const int rows = static_cast<int>(request.shape.front());
  const int columns = request.shape.size() == 2 ? static_cast<int>(request.shape.back()) : 1;
  if (!source_.seeded) {
    const Result<const Tensor*> tensor = find(request);
    if (tensor) {
      return {{{.name = request.name,
                .source = WeightPart::Source::mapped,
                .type = *(*tensor)->type,
                .rows = rows,
                .data = (*tensor)->bytes.data(),
                .row_stride = static_cast<size_t>(columns),
                .owner = (*tensor)->owner}},
              columns};
    }
    program().refuse(tensor.error());
  }
  return {{{.name = request.name,
            .source = WeightPart::Source::seeded,
            .type = source_.seeded.value_or(DType::f32),
            .rows = rows,
            .seed = static_cast<uint32_t>(std::hash<std::string>()(request.name)),
            .mean = request.seeded_mean,
            .deviation = kSeededDeviation}},
          columns};
}

std::vector<std::string_view> Recorder::names_under(const std::string& path) const {
  const Tensors& tensors = source_.tensors;
  std::vector<std::string_view> names;
  for (auto next = tensors.lower_bound(path); next != tensors.end() && next->first.starts_with(path); ++next) {
    const std::string_view name = next->first;
    if (name.size() == path.size() || name[path.size()] == '.') names.push_back(name);
  }
  return names;
}

WeightId Recorder::constant(std::string name, const std::vector<float>& numbers) {
  const auto [place, added] = constants_.try_emplace(numbers);
  if (added) place->second = program().add(Weight::from_numbers(std::move(name), numbers));
  return place->second;
}

void Recorder::note(std::string text) {
  if (std::ranges::count(recording_.notes, text) == 0) recording_.notes.push_back(std::move(text));
}

Result<Recording> Recorder::finish() && {
  TRY(program().status());
  for (const auto& [name, tensor] : source_.tensors) {
    // Older transformers saved the rope's frequencies, which follow from the config.
    if (accounted_.contains(name) || name.ends_with(".rotary_emb.inv_freq")) continue;
    return fail(ErrorKind::bad_input,
                "{} holds the tensor {:.200}, for which the model has no place; check that its config.json belongs "
                "with its weights",
                source_.name, name);
  }
  return std::move(recording_);
}

}  // namespace lanefold
