// Ops that treat each row by itself and have no matrix product.

#include "backends/cases.h"

namespace lanefold {
namespace {

constexpr std::array kRowCounts{1, 3, 18};
constexpr int kWideRow = 2312;  // 1,024 lanes each work twice, and some a third time

/// One case for each width and each type of output. `build(c, random, width, output type)` records its ops.
template <class Build>
void add_cases(Cases& cases, std::string_view name, DType type, Build build) {
  Random random(static_cast<uint32_t>(cases.size()));
  for (const int width : {24, 333, kWideRow}) {
    for (const DType out : {DType::f32, type}) {
      Case c{formatted("{} of width {} to {}", name, width, name_of(out)), Program(type)};
      c.steps = plain_steps(random, std::span(kRowCounts).first(width == kWideRow ? 2 : 3));
      c.may_be_refused = width % 8 != 0;
      build(c, random, width, out);
      cases.push_back(std::move(c));
    }
  }
}

Case embed_case(DType type, int width, Storage storage) {
  constexpr int kEntries = 77;
  Random random(width);
  Case c{formatted("embed of width {} from {}", width, name_of(storage.type)), Program(type)};
  const WeightId table = c.program.add(random_matrix(random, kEntries, width, {&storage, 1}));
  record(c.program, Embed{.table = table, .scale = 3.3F});
  record(c.program, Embed{.table = table, .by_position = true});
  c.steps = {plain_batch(random, 1, kEntries), plain_batch(random, 19, kEntries, kEntries)};
  c.may_be_refused = width % 8 != 0;
  return c;
}

Case select_case(DType type, int width) {
  Random random(width);
  Case c{formatted("select_rows of width {}", width), Program(type)};
  record(c.program, SelectRows{c.program.input(width)});
  c.steps = plain_steps(random, kRowCounts);
  c.steps[0].add_output(0, {});
  for (const int row : {17, 0, 5, 5, 16}) c.steps[2].add_output(row, {});
  return c;
}

}  // namespace

Cases row_cases(DType type) {
  Cases cases{embed_case(type, kWideRow, {type}),
              embed_case(type, 72, {DType::f32}),
              embed_case(type, 264, {.type = type, .seeded = true}),
              embed_case(type, 45, {DType::f16}),
              select_case(type, kWideRow),
              select_case(type, 45)};
  add_cases(cases, "slice", type, [](Case& c, Random& /*random*/, int width, DType out) {
    const ValueId in = c.program.input(width + 13);
    for (const int first : {0, 13}) record(c.program, Slice{in, first, width}, out);
  });
  return cases;
}

Cases elementwise_cases(DType type) {
  Cases cases;
  add_cases(cases, "add", type, [](Case& c, Random& /*random*/, int width, DType out) {
    record(c.program, Add{c.program.input(width), c.program.input(width)}, out);
  });
  add_cases(cases, "scale", type, [](Case& c, Random& random, int width, DType out) {
    for (const ValueId addend : {ValueId::none, c.program.input(width)}) {
      record(c.program, Scale{c.program.input(width), add_vector(c.program, random, 1, 2), addend}, out);
    }
  });
  add_cases(cases, "activations", type, [](Case& c, Random& /*random*/, int width, DType out) {
    const ValueId in = c.program.input(width);
    const ValueId up = c.program.input(width);
    c.fillers[in] = [width](Random& random, int rows) {
      std::vector<float> numbers = random.numbers(rows * width, 2);
      numbers[1] = -120;  // exp overflows f32 on either side
      numbers[2] = 120;
      return numbers;
    };
    c.fillers[up] = [width](Random& random, int rows) { return random.numbers(rows * width, 0.2F); };
    for (const Activation activation : kActivations) {
      record(c.program, Activate{in, activation}, out);
      record(c.program, Activate{in, activation, up}, out);
    }
    for (const float cap : {0.1F, 30.0F}) record(c.program, SoftCap{in, cap});
  });
  return cases;
}

Cases norm_cases(DType type) {
  Cases cases;
  add_cases(cases, "rms_norm", type, [](Case& c, Random& random, int width, DType out) {
    record(c.program, RmsNorm{c.program.input(width), add_norm(c.program, random, width)}, out);
    record(c.program, RmsNorm{c.program.input(3 * width), add_norm(c.program, random, width, 1)}, out);
  });
  add_cases(cases, "group_norm", type, [](Case& c, Random& random, int width, DType out) {
    const ValueId in = c.program.input(2 * width);
    record(c.program, GroupNorm{in, width, add_norm(c.program, random, 2 * width, 1)}, out);
    record(c.program, GroupNorm{in, width, add_norm(c.program, random, width), {c.program.input(2 * width + 5), 3}},
           out);
  });
  add_cases(cases, "layer_norm", type, [](Case& c, Random& random, int width, DType out) {
    const ValueId in = c.program.input(width);
    c.fillers[in] = [width](Random& source, int rows) { return source.numbers(rows * width, 1, 2); };
    const WeightId weight = add_vector(c.program, random, width, 1);
    record(c.program, LayerNorm{in, weight, add_vector(c.program, random, width), 0.01F}, out);
  });
  add_cases(cases, "fused_add_rms_norm", type, [](Case& c, Random& random, int width, DType out) {
    for (const float offset : {0.0F, 1.0F}) {
      const Norm norm = add_norm(c.program, random, width, offset);
      record(c.program, FusedAddRmsNorm{c.program.input(width), c.program.input(width), norm}, out);
    }
  });
  return cases;
}

}  // namespace lanefold
