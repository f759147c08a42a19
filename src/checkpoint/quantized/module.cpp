#include "checkpoint/quantized/module.h"

#include "base/sizes.h"

namespace lanefold {
namespace {

constexpr std::string_view kRemedy = "check that config.json belongs with the weights";

Status expect_type(const std::string& name, const Tensor& tensor, std::string_view type, std::string_view format) {
  if (type == Module::kAnyFloat ? tensor.type.has_value() : tensor.type_name == type) return {};
  return fail(ErrorKind::bad_input, "{:.200} is of {} where {} needs {}; {}", name, tensor.type_name, format, type,
              kRemedy);
}

}  // namespace

std::vector<Module> Module::all_with(std::string_view member, Tensors& tensors) {
  constexpr std::string_view kWeight = ".weight";
  std::vector<Module> modules;
  for (auto& [name, tensor] : tensors) {
    if (!name.ends_with(kWeight) || tensor.shape.size() < 2 || tensor.shape.size() > 3) continue;
    Module module(name.substr(0, name.size() - kWeight.size()), tensors, tensor);
    if (module.has(member)) modules.push_back(std::move(module));
  }
  return modules;
}

std::vector<uint64_t> Module::for_each_expert(std::vector<uint64_t> shape) const {
  if (is_bank()) shape.insert(shape.begin(), weight_->shape.front());
  return shape;
}

Status Module::expect_weight(std::string_view type, std::string_view format) const {
  return expect_type(weight_name(), *weight_, type, format);
}

Result<Tensor> Module::take(std::string_view member, std::string_view type, const std::vector<uint64_t>& shape,
                            std::string_view format) const {
  const std::string name = formatted("{}.{}", path_, member);
  const auto stored = tensors_->extract(name);
  if (!stored) return fail(ErrorKind::bad_input, "{:.200} is missing, and {} needs it; {}", name, format, kRemedy);
  const Tensor& tensor = stored.mapped();
  TRY(expect_type(name, tensor, type, format));
  if (shape.empty() ? checked_product(tensor.shape) == 1 : tensor.shape == for_each_expert(shape))
    return as_matrix(tensor);
  return fail(ErrorKind::bad_input, "{:.200} has the shape {} where {} needs {} for a packed weight of {}; {}", name,
              shown(tensor.shape), format, shown(for_each_expert(shape)), shown(weight_->shape), kRemedy);
}

Tensor& Module::become(uint64_t rows, uint64_t columns, Format format, std::shared_ptr<const Codec> codec) const {
  weight_->type = std::nullopt;
  weight_->shape = for_each_expert({rows, columns});
  weight_->format = std::move(format);
  weight_->codec = std::move(codec);
  return *weight_;
}

}  // namespace lanefold
