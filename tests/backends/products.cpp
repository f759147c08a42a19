#include "backends/products.h"

#include <algorithm>
#include <cmath>

namespace lanefold {
namespace {

/// A few f32 operations.
constexpr double kStepsError = 0x1p-21;

Inexact largest_of(std::span<const Inexact> sizes, double least = 0) {
  Inexact largest{least};
  for (const Inexact& size : sizes) largest.value = std::max(largest.value, size.value);
  for (const Inexact& size : sizes) {
    if (size.value + size.error >= largest.value) largest.error = std::max(largest.error, size.error);
  }
  return largest;
}

/// With `pairs`, the sum of each two numbers counts too.
std::vector<Inexact> magnitudes_of(std::span<const Inexact> group, bool pairs = false) {
  std::vector<Inexact> sizes(group.begin(), group.end());
  for (size_t i = 1; pairs && i < group.size(); i += 2) {
    sizes.push_back({group[i - 1].value + group[i].value, group[i - 1].error + group[i].error});
  }
  for (Inexact& size : sizes) size.value = std::abs(size.value);
  return sizes;
}

/// The least unit, of either sign, that gives levels from -128 to 127, and at most 112 to the first 16 numbers.
Inexact unit_with_room(std::span<const Inexact> run) {
  const auto with_sign = [&](float sign) {
    std::vector<Inexact> sizes;
    for (size_t i = 0; i < run.size(); ++i) {
      for (const float last_level : {i < 16 ? 112.0F : 127.0F, -128.0F}) {
        const float factor = 127 * sign / last_level;
        sizes.push_back({static_cast<float>(run[i].value) * factor, run[i].error * std::abs(factor)});
      }
    }
    return largest_of(sizes);
  };
  const auto [unit, other] = std::ranges::minmax({with_sign(1), with_sign(-1)}, {}, &Inexact::value);
  return {unit.value, std::max(unit.error, unit.value - (other.value - other.error))};
}

/// To whole multiples of `unit` / 127. Exact numbers give exact multiples.
void quantize(std::span<Inexact> group, Inexact unit) {
  if (unit.value == 0) return;
  for (Inexact& x : group) {
    const auto moved = [&](int way) {
      const float factor = 127 / static_cast<float>(unit.value - way * unit.error);
      const float level = std::nearbyint(static_cast<float>(std::abs(x.value) + way * x.error) * factor);
      return level * (unit.value + way * unit.error) / 127;
    };
    x = {std::copysign(moved(0), x.value), moved(1) - moved(-1)};
  }
}

std::vector<Inexact> normed(Reference& reference, const FusedLinear& op, double least_error) {
  std::vector<double> x(reference.all(op.in).begin(), reference.all(op.in).end());
  if (given(op.norm.weight)) apply_norm(reference, op.norm, x);
  const double share = given(op.norm.weight) ? sum_error(reference.program()[op.in].width) : least_error;
  std::vector<Inexact> numbers(x.size());
  std::ranges::transform(x, numbers.begin(), [&](double number) { return Inexact{number, share * std::abs(number)}; });
  return numbers;
}

/// A weight as a port multiplies by it, and the sum of the magnitudes of the terms that it may be split into.
struct Factor {
  double value;
  double magnitude;
};

void append_factors(const UnpackedRow& row, bool integer_dots, DType operand_type, std::vector<Factor>& factors) {
  const Scheme& scheme = row.scheme;
  const auto round = [&](double number) {
    return integer_dots ? number : round_to(operand_type, static_cast<float>(number));
  };
  // Integer dots lift the levels until none is negative, and take that off again.
  const double lift = scheme.levels == Levels::e4m3 ? 0 : scheme.levels == Levels::iq4 ? 256 : 2 << scheme.bits;
  // GPUs count the levels from the middle one where the offsets are in f32.
  const int centre = !integer_dots && scheme.offsets && scheme.scale_type == DType::f32 ? 1 << (scheme.bits - 1) : 0;
  for (size_t i = 0; i < row.codes.size(); ++i) {
    const auto term = [&](const std::vector<float>& groups, const std::vector<float>& blocks, double absent) {
      if (groups.empty()) return absent;
      // E4M3's scales are rounded 256 times larger, which keeps them clear of f16's subnormals.
      if (scheme.levels == Levels::e4m3) return round(groups[i / scheme.group] * 256) / 256;
      return round(groups[i / scheme.group] * (scheme.nested ? round(blocks[i / kBlockColumns]) : 1.0));
    };
    const double scale = term(row.scales, row.block_scales, 1);
    double offset = term(row.offsets, row.block_offsets, 0);
    if (centre > 0) offset = round(row.offsets[i / scheme.group] + centre * row.scales[i / scheme.group]);
    const double value = round((level_of(scheme, row.codes[i]) - centre) * scale + offset);
    const double parts = integer_dots ? lift * std::abs(scale) + std::abs(offset) : 0;
    factors.push_back({row.row_scale * value, std::abs(row.row_scale) * (std::abs(value) + parts)});
  }
}

std::vector<Factor> factors_of(const Program& program, const Arithmetic& arithmetic, WeightId id, int expert = 0) {
  const Weight weight = program[id].expert(expert);
  const Arithmetic::Matrix matrix = arithmetic.matrices[index_of(id)];
  std::vector<Factor> factors;
  if (!matrix.keeps_codes) {
    for (const float number : weight.read_all()) factors.push_back({round_to(matrix.type, number), std::abs(number)});
    return factors;
  }
  for (const WeightPart& part : weight.parts) {
    UnpackedRow row(part.format.value().scheme, weight.columns);
    for (int r = 0; r < part.rows; ++r) {
      part.unpack(r, row);
      append_factors(row, arithmetic.integer_dots, program.operand_type(), factors);
    }
  }
  return factors;
}

/// As the CPU's integer dots take `x` for a part of this scheme.
std::vector<Inexact> quantized_for(const Scheme& scheme, size_t width, std::vector<Inexact> x) {
  if (scheme.levels == Levels::e4m3) return x;
  const size_t group = scheme.bits == 2 && scheme.group % 128 == 0 ? 128 : 32;
  const bool pairs = scheme.bits == 8 || scheme.levels == Levels::iq4;
  for (size_t first = 0, count = 0; first < x.size(); first += count) {
    count = std::min(group, width - first % width);
    const std::span run = std::span(x).subspan(first, count);
    quantize(run, group == 32 && !pairs ? unit_with_room(run) : largest_of(magnitudes_of(run, pairs)));
  }
  return x;
}

}  // namespace

// Rounding errors grow as the root of their number, and each is given a whole unit in the last place, since matrix
// instructions truncate.
double sum_error(size_t terms) { return (std::sqrt(static_cast<double>(terms)) + 8) * 0x1p-23; }

Inexact rounded(Inexact x, DType type) {
  const auto round = [&](double number) { return round_to(type, static_cast<float>(number)); };
  return {round(x.value), round(x.value + x.error) - round(x.value - x.error)};
}

Arithmetic::Arithmetic(const Binding& binding) : integer_dots(binding.target.device.kind == BackendKind::cpu) {
  const auto is_bitlinear = [](const Stage& stage) { return std::holds_alternative<BitLinear>(stage.op); };
  rounds_quotients = !integer_dots || std::ranges::none_of(binding.schedules.front().stages, is_bitlinear);
  for (const Packing& packing : binding.packings) {
    matrices.push_back({packing.layout != nullptr && packing.layout->keeps_codes, packing.type});
  }
}

std::vector<Inexact> multiplicands(Reference& reference, const FusedLinear& op) {
  std::vector<Inexact> numbers = normed(reference, op, 0);
  for (Inexact& x : numbers) x = rounded(x, reference.program().operand_type());
  return numbers;
}

std::vector<Inexact> multiplicands(Reference& reference, const BitLinear& op, bool rounds_quotients) {
  std::vector<Inexact> numbers = normed(reference, op.linear, kStepsError);
  const size_t width = reference.program()[op.linear.in].width;
  for (size_t first = 0; first < numbers.size(); first += width) {
    const std::span row = std::span(numbers).subspan(first, width);
    quantize(row, largest_of(magnitudes_of(row), kLeastRowMagnitude));
  }
  if (!rounds_quotients) return numbers;
  for (Inexact& x : numbers) x = rounded(x, reference.program().operand_type());
  return numbers;
}

std::vector<Inexact> projected(Reference& reference, const Arithmetic& arithmetic, const Projection& projection,
                               const std::vector<Inexact>& x, bool quantized_already, int expert) {
  const Weight& weight = reference.program()[projection.weight];
  const auto inputs = static_cast<size_t>(weight.columns);
  const auto outputs = static_cast<size_t>(weight.rows());
  const std::vector<Factor> factors = factors_of(reference.program(), arithmetic, projection.weight, expert);
  const std::vector<float> biases =
      given(projection.bias) ? reference.vector(projection.bias) : std::vector<float>(weight.experts() * outputs);
  const float* bias = &biases[expert * outputs];
  const double share = sum_error(inputs);
  std::vector<Inexact> sums(x.size() / inputs * outputs);
  size_t first = 0;
  for (const WeightPart& part : weight.parts) {
    const bool quantizes = part.format && !quantized_already && arithmetic.integer_dots &&
                           arithmetic.matrices[index_of(projection.weight)].keeps_codes;
    const std::vector<Inexact> taken = quantizes ? quantized_for(part.format->scheme, inputs, x) : x;
    for (size_t i = 0; i < sums.size(); ++i) {
      const size_t output = i % outputs;
      if (output < first || output >= first + part.rows) continue;
      const Inexact* row = &taken[i / outputs * inputs];
      const Factor* w = &factors[output * inputs];
      Inexact sum{bias[output], share * std::abs(bias[output])};
      for (size_t k = 0; k < inputs; ++k) {
        sum.value += row[k].value * w[k].value;
        sum.error += row[k].error * std::abs(w[k].value) + share * std::abs(row[k].value) * w[k].magnitude;
      }
      sums[i] = sum;
    }
    first += part.rows;
  }
  return sums;
}

std::vector<Inexact> embedded(Reference& reference, const Arithmetic& arithmetic, const Embed& op) {
  const Weight& table = reference.program()[op.table];
  const std::vector<float> exact = table.read_all();
  const std::vector<Factor> factors = factors_of(reference.program(), arithmetic, op.table);
  const DType type = arithmetic.integer_dots ? DType::f32 : reference.program().operand_type();
  std::vector<Inexact> numbers;
  for (const Row& row : reference.batch().rows) {
    const size_t first = static_cast<size_t>(op.by_position ? row.position : row.token) * table.columns;
    for (size_t i = first; i < first + table.columns; ++i) {
      const double error = std::max<double>(std::abs(factors[i].value - exact[i]),  //
                                            std::abs(round_to(type, exact[i]) - exact[i]));
      numbers.push_back({double{exact[i]} * op.scale, (error + kStepsError * factors[i].magnitude) * op.scale});
    }
  }
  return numbers;
}

}  // namespace lanefold
