#include "checkpoint/known_formats.h"

#include <algorithm>
#include <cctype>

#include "base/result.h"

namespace lanefold {
namespace {

constexpr Scheme kTernaryBlocks{.bits = 2, .zero = 1, .group = 256};
constexpr Scheme kTernaryMatrix{.bits = 2, .zero = 1, .group = 0, .row_scales = true};

std::vector<Format> list_formats() {
  std::vector<Format> formats{
      {"Q8_0", {.bits = 8, .zero = 128}},
      {"Q4_0", {.bits = 4, .zero = 8}},
      {"Q4_1", {.bits = 4, .offsets = true}},
      {"Q5_0", {.bits = 5, .zero = 16}},
      {"Q5_1", {.bits = 5, .offsets = true}},
      {"Q2_K", {.bits = 2, .group = 16, .offsets = true, .nested = true}},
      {"Q3_K", {.bits = 3, .zero = 4, .group = 16, .nested = true}},
      {"Q4_K", {.bits = 4, .offsets = true, .nested = true}},
      {"Q5_K", {.bits = 5, .offsets = true, .nested = true}},
      {"Q6_K", {.bits = 6, .zero = 32, .group = 16, .nested = true}},
      {"IQ4_NL", {.levels = Levels::iq4}},
      {"IQ4_XS", {.levels = Levels::iq4, .nested = true}},
      {"TQ1_0", kTernaryBlocks},
      {"TQ2_0", kTernaryBlocks},
      {"I2_S", kTernaryMatrix},
      {"BitNet", kTernaryMatrix},
      {"MXFP4", {.levels = Levels::e2m1, .scale_type = DType::bf16}},
      {"MXFP8", {.bits = 8, .levels = Levels::e4m3, .scale_type = DType::bf16}},
      {"NVFP4", {.levels = Levels::e2m1, .group = 16}},
      {"ModelOpt_NVFP4", {.levels = Levels::e2m1, .group = 16, .row_scales = true}},
      {"FP8", {.bits = 8, .levels = Levels::e4m3, .group = 128, .scale_type = DType::f32}},
  };
  for (const int group : {64, 32, 128}) {
    for (const int bits : {2, 3, 4, 5, 6, 8}) {
      formats.push_back({mlx_affine_name(bits, group), {.bits = bits, .group = group, .offsets = true}});
    }
  }
  return formats;
}

}  // namespace

std::span<const Format> known_formats() {
  static const std::vector<Format> kFormats = list_formats();
  return kFormats;
}

const Format* find_format(std::string_view name) {
  for (const Format& format : known_formats()) {
    if (equal_in_any_case(format.name, name)) return &format;
  }
  return nullptr;
}

std::string mlx_affine_name(int bits, int group) {
  return group == 64 ? formatted("MLX{}", bits) : formatted("MLX{}_G{}", bits, group);
}

bool equal_in_any_case(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

}  // namespace lanefold
