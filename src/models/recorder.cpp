#include "models/recorder.h"

#include <algorithm>
#include <numeric>

#include "checkpoint/known_formats.h"
#include "ops/derived_weights.h"

namespace lanefold {
namespace {

constexpr float kSeededDeviation = 0.02F;  // what transformers starts training from

/// Rows and columns.
std::pair<int, int> extent_of(std::span<const uint64_t> shape, bool is_matrix) {
  const uint64_t columns = is_matrix ? shape.back() : 1;
  return {std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies()) / columns, columns};
}

Weight stored_weight(const TensorRequest& request, const Tensor& tensor) {
  const auto [rows, columns] = extent_of(request.shape, request.is_matrix);
  return {{{.name = request.name,
            .source = WeightPart::Source::mapped,
            .type = tensor.type.value_or(DType::f32),
            .rows = rows,
            .data = tensor.codec ? nullptr : tensor.bytes.data(),
            .row_stride = static_cast<size_t>(columns),
            .owner = tensor.owner,
            .format = tensor.format,
            .codec = tensor.codec}},
          columns};
}

/// Undoes the order in which the file keeps the numbers of one matrix or vector of `tensor`.
Weight put_in_order(Weight weight, const Tensor& tensor) {
  if (WeightPart& part = weight.parts.front(); tensor.transposed) {
    part.row_stride = 1;
    part.column_stride = part.rows;
  }
  if (tensor.paired_head_size > 0) return split_pairs(weight, tensor.paired_head_size);
  return weight;
}

const std::string& name_in_file(const Tensors::value_type& entry) {
  return entry.second.stored_name.empty() ? entry.first : entry.second.stored_name;
}

}  // namespace

Result<const Tensor*> Recorder::find(const TensorRequest& request) const {
  const auto found = source_.tensors.find(request.name);
  if (found == source_.tensors.end()) {
    return fail(ErrorKind::bad_input, "{} lacks the tensor {}; {}", source_.name, request.name, source_.remedy);
  }
  const Tensor& tensor = found->second;
  if (!tensor.type && !tensor.codec) {
    const Failure failure =
        refuse_format(name_in_file(*found), tensor.type_name,
                      "use a release in a format that `lanefold kernels` lists, such as Q4_K_M or Q8_0");
    return within(source_.name, failure.value());
  }
  if (tensor.codec && !request.is_matrix) {
    return fail(ErrorKind::unsupported, "{} holds {} as {}, but only matrices may be quantised; {}", source_.name,
                name_in_file(*found), tensor.format->name, source_.remedy);
  }
  if (tensor.shape != request.shape) {
    return fail(ErrorKind::bad_input, "{} holds {} with the shape {} where {} is needed; {}", source_.name,
                name_in_file(*found), shown(tensor.shape), shown(request.shape), source_.remedy);
  }
  return &tensor;
}

Weight Recorder::made_up(const TensorRequest& request, std::span<const uint64_t> shape) const {
  const auto [rows, columns] = extent_of(shape, request.is_matrix);
  return {{{.name = request.name,
            .source = WeightPart::Source::seeded,
            .type = source_.seeded.value_or(DType::f32),
            .rows = rows,
            .seed = static_cast<uint32_t>(std::hash<std::string>()(request.name)),
            .mean = request.seeded_mean,
            .deviation = kSeededDeviation}},
          columns};
}

Weight Recorder::take(const TensorRequest& request) {
  account_for(request.name);
  if (!source_.seeded) {
    const Result<const Tensor*> tensor = find(request);
    if (tensor) {
      if ((*tensor)->quantizes_input) bit_linears_.insert(request.name);
      return put_in_order(stored_weight(request, **tensor), **tensor);
    }
    program().refuse(tensor.error());
  }
  return made_up(request, request.shape);
}

std::vector<Weight> Recorder::take_each(const TensorRequest& request) {
  account_for(request.name);
  const Result<const Tensor*> tensor = find(request);
  if (!tensor) {
    program().refuse(tensor.error());
    return {made_up(request, std::span(request.shape).subspan(1))};
  }
  if ((*tensor)->quantizes_input) bit_linears_.insert(request.name);
  const Weight all = stored_weight(request, **tensor);
  const auto rows = static_cast<int>(request.shape[1]);
  std::vector<Weight> each;
  for (int first = 0; first < all.rows(); first += rows) {
    each.push_back(put_in_order(slice_rows(all, first, rows), **tensor));
  }
  return each;
}

Weight Recorder::quantized(Weight matrix) {
  WeightPart& part = matrix.parts.front();
  if (!source_.quantize || part.format) return matrix;
  const Format& format = *source_.quantize;
  if (matrix.columns % column_unit(format.scheme) != 0) {
    ++uneven_matrices_;
    return matrix;
  }
  ++quantized_matrices_;
  if (!source_.seeded) return quantize(matrix, format);
  part.format = format;
  if (is_bitnet(format.scheme)) bit_linears_.insert(part.name);
  return matrix;
}

bool Recorder::quantizes_input(Projection projection) const {
  return bit_linears_.contains(recording_.program[projection.weight].name());
}

ValueId Recorder::linear(const FusedLinear& op, DType type) {
  const bool is_bit_linear = quantizes_input(op.projection);
  for (const WeightId id : op.operands().matrices) {
    for (const WeightPart& part : program()[id].parts) {
      if (bit_linears_.contains(part.name) == is_bit_linear) continue;
      program().refuse(
          fail(ErrorKind::unsupported,
               "{}: only one of {} and {} is a BitLinear, and they share an input; convert both or neither",
               source_.name, program()[op.projection.weight].name(), part.name)
              .value());
    }
  }
  return is_bit_linear ? record(program(), BitLinear{op}, type) : record(program(), op, type);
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

Status Recorder::note_quantizing() {
  if (!source_.quantize) return {};
  const std::string& format = source_.quantize->name;
  const int unit = column_unit(source_.quantize->scheme);
  if (source_.seeded && uneven_matrices_ > 0) {
    return fail(ErrorKind::unsupported,
                "{} needs rows that are multiples of {}, and {} has others; choose another format", format, unit,
                source_.name);
  }
  if (quantized_matrices_ == 0) {
    return fail(ErrorKind::unsupported,
                "{} has no 16- or 32-bit matrix with rows that are multiples of {} to make {} of; leave out --quantize",
                source_.name, unit, format);
  }
  if (source_.seeded) return {};
  note(formatted("{} matrices are quantised to {} as --quantize asks, which changes their values", quantized_matrices_,
                 format));
  if (uneven_matrices_ > 0) {
    note(formatted("{} matrices are not quantised, since their rows are not multiples of {}", uneven_matrices_, unit));
  }
  return {};
}

Result<Recording> Recorder::finish() && {
  TRY(program().status());
  if (part_ == Part::prediction_head) return std::move(recording_);  // the other tensors are the model's
  for (const auto& entry : source_.tensors) {
    // Older transformers saved the rope's frequencies, which follow from the config.
    if (accounted_.contains(entry.first) || entry.first.ends_with(".rotary_emb.inv_freq")) continue;
    return fail(ErrorKind::bad_input, "{} holds the tensor {:.200}, for which the model has no place; {}", source_.name,
                name_in_file(entry), source_.remedy);
  }
  TRY(note_quantizing());
  return std::move(recording_);
}

}  // namespace lanefold
