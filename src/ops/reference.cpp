#include "ops/reference.h"

#include <algorithm>
#include <cmath>

namespace lanefold {

Reference::Reference(const Program& program, Rounding rounding)
    : program_(program), rounding_(rounding), values_(program.values().size()), caches_(program.caches().size()) {}

void Reference::write(ValueId input, std::span<const float> numbers) {
  values_[index_of(input)].assign(numbers.begin(), numbers.end());
  round(all(input), program_[input].type);
}

void Reference::run(const Batch& batch) {
  batch_ = &batch;
  leads_.clear();
  for (const SlotCopy& copy : batch.slot_copies) states_[copy.to] = states_[copy.from];
  run(Section::trunk, batch.rows.size());
  run(Section::head, batch.outputs.size());
}

void Reference::run(Section section, size_t rows) {
  rows_ = static_cast<int>(rows);
  for (const Op& op : program_.ops(section)) {
    const IdList<ValueId> writes = operands_of(op).writes;
    for (const ValueId id : writes) values_[index_of(id)].resize(rows * program_[id].width);
    if (rows > 0) std::visit([&](const auto& arguments) { evaluate(*this, arguments); }, op);
    for (const ValueId id : writes) round(all(id), program_[id].type);
  }
}

std::span<double> Reference::row(ValueId id, int r) {
  const auto width = static_cast<size_t>(program_[id].width);
  return all(id).subspan(r * width, width);
}

bool Reference::nearly_ties(int r, const Reference& rounded) const {
  constexpr double kClearLead = 10;  // times the median error in a lead: about 7 standard deviations
  for (size_t router = 0; router < leads_.size(); ++router) {
    const std::vector<double>& leads = leads_[router];
    std::vector<double> errors = rounded.leads_[router];
    for (size_t i = 0; i < errors.size(); ++i) errors[i] = std::abs(errors[i] - leads[i]);
    const auto median = errors.begin() + std::ssize(errors) / 2;
    std::ranges::nth_element(errors, median);
    if (leads[r] < kClearLead * *median) return true;
  }
  return false;
}

std::vector<double> Reference::matrix_row(const Weight& weight, int r) const {
  const DType type = rounding_ == Rounding::none ? DType::f32 : program_.operand_type();
  std::vector<std::byte> bytes(weight.columns * size_of(type));
  std::vector<float> numbers(weight.columns);
  weight.read_rows(r, 1, type, bytes.data());
  widen(type, bytes.data(), numbers);
  return {numbers.begin(), numbers.end()};
}

std::span<double> Reference::state(StateId id, int r) {
  std::vector<double>& numbers = states_[batch_->rows[r].state_slot][id];
  if (batch_->rows[r].position == 0) numbers.clear();
  numbers.resize(program_[id].numbers);
  return numbers;
}

void Reference::store(CacheId cache, int r, std::span<const double> keys, std::span<const double> values) {
  const int slot = batch_->rows[r].in(program_[cache].windowed()).slot;
  Slot& entry = caches_[index_of(cache)][slot] = {{keys.begin(), keys.end()}, {values.begin(), values.end()}};
  round(entry.keys, program_.operand_type());
  round(entry.values, program_.operand_type());
}

void Reference::round(std::span<double> numbers, DType type) const {
  if (rounding_ == Rounding::none) return;
  for (double& number : numbers) number = round_to(type, static_cast<float>(number));
}

void Reference::round_input(std::span<double> rows, WeightId matrix) const {
  round(rows, program_.operand_type());
  const Weight& weight = program_[matrix];
  if (rounding_ != Rounding::int8_inputs || !weight.quantized()) return;
  if (weight.parts.front().format->scheme.levels == Levels::e4m3) return;
  constexpr size_t kGroup = 32;
  for (size_t first = 0; first < rows.size();) {
    const std::span<double> group = rows.subspan(first, std::min(kGroup, weight.columns - first % weight.columns));
    const double step = std::abs(std::ranges::max(group, {}, [](double number) { return std::abs(number); })) / 127;
    for (double& number : group) number = step > 0 ? std::nearbyint(number / step) * step : number;
    first += group.size();
  }
}

}  // namespace lanefold
