#include "ops/weight.h"

#include <algorithm>
#include <cstring>

#include "base/file.h"
#include "ops/seeded_codes.h"

namespace lanefold {
namespace {

/// Calls `visit(part, first, count)` for each part's share of the rows, counting rows within that part.
template <class Visit>
void for_each_share(const Weight& weight, int first, int count, Visit visit) {
  for (const WeightPart& part : weight.parts) {
    const int begin = std::max(first, 0);
    const int end = std::min(first + count, part.rows);
    if (begin < end) visit(part, static_cast<size_t>(begin), static_cast<size_t>(end - begin));
    first -= part.rows;
  }
}

/// Writes one row in the part's own type.
void read_row(const WeightPart& part, size_t row, std::span<float> numbers, std::byte* to) {
  const size_t columns = numbers.size();
  if (part.source == WeightPart::Source::seeded) {
    for (size_t column = 0; column < columns; ++column) {
      numbers[column] =
          part.mean + part.deviation * seeded_number(part.seed, static_cast<uint32_t>(row * columns + column));
    }
    narrow(numbers, part.type, to);
    return;
  }
  const size_t size = size_of(part.type);
  const std::byte* from = part.data + row * part.row_stride * size;
  if (part.column_stride == 1) {
    std::memcpy(to, from, columns * size);
    return;
  }
  for (size_t column = 0; column < columns; ++column) {
    std::memcpy(to + column * size, from + column * part.column_stride * size, size);
  }
}

}  // namespace

void WeightPart::unpack(int row, UnpackedRow& to) const {
  if (source != Source::seeded) return codec->unpack(row, to);
  const SeededCodes seeded(to.scheme, seed, deviation);
  const auto fill = [&](auto& list, auto member) {
    for (int i = 0; i < std::ssize(list); ++i) list[i] = (seeded.*member)(row, i);
  };
  fill(to.codes, &SeededCodes::code);
  fill(to.scales, &SeededCodes::scale);
  fill(to.offsets, &SeededCodes::offset);
  fill(to.block_scales, &SeededCodes::block_scale);
  fill(to.block_offsets, &SeededCodes::block_offset);
  to.row_scale = seeded.row_scale(row);
}

Weight Weight::from_numbers(std::string name, std::vector<float> numbers, int columns) {
  const auto owner = std::make_shared<const std::vector<float>>(std::move(numbers));
  const WeightPart part{.name = std::move(name),
                        .rows = static_cast<int>(owner->size()) / columns,
                        .data = reinterpret_cast<const std::byte*>(owner->data()),
                        .row_stride = static_cast<size_t>(columns),
                        .owner = owner};
  return {{part}, columns};
}

Weight Weight::bank(std::vector<WeightPart> experts, int columns) {
  Weight weight{{std::move(experts.front())}, columns};
  experts.erase(experts.begin());
  weight.later_experts = std::move(experts);
  return weight;
}

Weight Weight::expert(int index) const { return {index == 0 ? parts : std::vector{later_experts[index - 1]}, columns}; }

Status Weight::check_bank(int count) const {
  if (parts.size() != 1 || experts() != count) {
    return fail(ErrorKind::bad_input, "{} is one of {} experts, where {} are needed", name(), experts(), count);
  }
  const auto format_of = [](const WeightPart& part) {
    return part.format ? std::string_view(part.format->name) : name_of(part.type);
  };
  const WeightPart& first = parts.front();
  for (const WeightPart& part : later_experts) {
    const bool alike = part.format ? first.format && first.format->scheme == part.format->scheme
                                   : !first.format && first.type == part.type;
    if (alike && part.rows == first.rows) continue;
    return fail(ErrorKind::unsupported, "{} has {} rows of {} and {} has {} of {}; a layer's experts must be alike",
                part.name, part.rows, format_of(part), first.name, first.rows, format_of(first));
  }
  return {};
}

int Weight::rows() const {
  int total = 0;
  for (const WeightPart& part : parts) total += part.rows;
  return total;
}

DType Weight::type() const {
  const DType first = parts.front().type;
  return std::ranges::all_of(parts, [&](const WeightPart& part) { return part.type == first; }) ? first : DType::f32;
}

bool Weight::quantized() const {
  return std::ranges::all_of(parts, [](const WeightPart& part) { return part.format.has_value(); });
}

void Weight::read_rows(int first, int count, DType as, std::byte* to) const {
  std::vector<float> numbers(columns);
  std::vector<std::byte> stored(numbers.size() * sizeof(float));
  for_each_share(*this, first, count, [&](const WeightPart& part, size_t begin, size_t share) {
    std::optional<UnpackedRow> unpacked;
    if (part.format) unpacked.emplace(part.format->scheme, columns);
    for (size_t row = begin; row < begin + share; ++row, to += numbers.size() * size_of(as)) {
      if (unpacked) {
        part.unpack(static_cast<int>(row), *unpacked);
        unpacked->evaluate(numbers);
        narrow(numbers, as, to);
        continue;
      }
      read_row(part, row, numbers, part.type == as ? to : stored.data());
      if (part.type == as) continue;
      widen(part.type, stored.data(), numbers);
      narrow(numbers, as, to);
    }
  });
}

std::vector<float> Weight::read_all() const {
  std::vector<float> numbers(static_cast<size_t>(rows()) * columns);
  read_rows(0, rows(), DType::f32, reinterpret_cast<std::byte*>(numbers.data()));
  return numbers;
}

void Weight::release_rows(int first, int count) const {
  for_each_share(*this, first, count, [&](const WeightPart& part, size_t begin, size_t share) {
    if (part.codec) return part.codec->release(static_cast<int>(begin), static_cast<int>(share));
    // A transposed part's rows are spread over all of its pages, so those go with its last row.
    const bool transposed = part.column_stride != 1;
    if (part.source != WeightPart::Source::mapped || (transposed && begin + share != static_cast<size_t>(part.rows)))
      return;
    const size_t start = transposed ? 0 : begin * part.row_stride;
    const size_t end = (begin + share - 1) * part.row_stride + (columns - 1) * part.column_stride + 1;
    release_mapped_pages({part.data + start * size_of(part.type), (end - start) * size_of(part.type)});
  });
}

}  // namespace lanefold
