#include "checkpoint/gguf/types.h"

#include <algorithm>
#include <cstring>

#include "checkpoint/known_formats.h"
#include "checkpoint/packing.h"

namespace lanefold {
namespace {

/// One block's share of an UnpackedRow.
struct Block {
  uint8_t* codes;
  float* scales;
  float* offsets;
  float* block_scale;
  float* block_offset;
};

float f16_at(const uint8_t* from) { return from_f16(load<uint16_t>(from)); }

/// The packing that GGUF uses throughout: each run of kRun bytes holds 8 / kBits runs of kRun fields, from the low bits
/// up. With kShift, the fields are the high bits of codes whose low bits are there already.
template <int kBits, int kRun, int kCount, int kShift = 0>
void spread(const uint8_t* __restrict from, uint8_t* __restrict codes) {
  for (int first = 0; first < kCount; first += kRun * 8 / kBits, from += kRun) {
#pragma GCC unroll 8
    for (int field = 0; field < 8 / kBits; ++field) {
      uint8_t* run = codes + first + field * kRun;
      for (int i = 0; i < kRun; ++i) {
        const uint8_t bits = from[i] >> (field * kBits) & ((1 << kBits) - 1);
        run[i] = kShift == 0 ? bits : run[i] | bits << kShift;
      }
    }
  }
}

// Each of these is headed by its block's fields, with their sizes in bytes.

/// scale 2, codes 32
void q8_0(const uint8_t* from, Block to) {
  to.scales[0] = f16_at(from);
  uint8_t* __restrict codes = to.codes;
  for (int i = 0; i < 32; ++i) codes[i] = from[2 + i] ^ 0x80;
}

/// scale 2, perhaps offset 2, perhaps fifth bits 4, nibbles 16
template <int kBits, bool kOffset>
void small_block(const uint8_t* from, Block to) {
  to.scales[0] = f16_at(from);
  if (kOffset) to.offsets[0] = f16_at(from + 2);
  from += kOffset ? 4 : 2;
  spread<4, 16, 32>(from + (kBits == 5 ? 4 : 0), to.codes);
  if (kBits == 4) return;
  uint8_t fifth_bits[32];
  unpack_bit_stream<1>(from, fifth_bits);
  for (int i = 0; i < 32; ++i) to.codes[i] |= fifth_bits[i] << 4;
}

/// exponent 1, nibbles 16
void mxfp4(const uint8_t* from, Block to) {
  to.scales[0] = power_of_two(from[0] - 128);
  spread<4, 16, 32>(from + 1, to.codes);
}

/// a nibble of scale and one of minimum 16, codes 64, scale 2, minimum 2
void q2_k(const uint8_t* from, Block to) {
  for (int i = 0; i < 16; ++i) {
    to.scales[i] = static_cast<float>(from[i] & 15);
    to.offsets[i] = static_cast<float>(from[i] >> 4);
  }
  spread<2, 32, 256>(from + 16, to.codes);
  *to.block_scale = f16_at(from + 80);
  *to.block_offset = -f16_at(from + 82);
}

/// Six-bit scales that are stored 32 too large.
void centre_scales(std::span<const uint8_t> stored, float* scales) {
  std::ranges::transform(stored, scales, [](uint8_t scale) { return static_cast<float>(scale - 32); });
}

/// third bits 32, low bits 64, scales' nibbles 8, scales' high bits 4, scale 2
void q3_k(const uint8_t* from, Block to) {
  spread<2, 32, 256>(from + 32, to.codes);
  spread<1, 32, 256, 2>(from, to.codes);
  uint8_t scales[16];
  spread<4, 8, 16>(from + 96, scales);
  spread<2, 4, 16, 4>(from + 104, scales);
  centre_scales(scales, to.scales);
  *to.block_scale = f16_at(from + 108);
}

/// scale 2, minimum 2, six-bit scales and minimums 12, perhaps fifth bits 32, nibbles 128
template <int kBits>
void q4_k_or_q5_k(const uint8_t* from, Block to) {
  *to.block_scale = f16_at(from);
  *to.block_offset = -f16_at(from + 2);
  // The first four of each have a byte's low six bits. The last four have the two bits above those, and a nibble.
  for (int i = 0; i < 4; ++i) {
    const int scale = from[4 + i];
    const int minimum = from[8 + i];
    const int nibbles = from[12 + i];
    to.scales[i] = static_cast<float>(scale & 63);
    to.offsets[i] = static_cast<float>(minimum & 63);
    to.scales[4 + i] = static_cast<float>(scale >> 6 << 4 | (nibbles & 15));
    to.offsets[4 + i] = static_cast<float>(minimum >> 6 << 4 | nibbles >> 4);
  }
  spread<4, 32, 256>(from + (kBits == 5 ? 48 : 16), to.codes);
  if (kBits == 5) spread<1, 32, 256, 4>(from + 16, to.codes);
}

/// nibbles 128, high bits 64, signed scales 16, scale 2
void q6_k(const uint8_t* from, Block to) {
  spread<4, 64, 256>(from, to.codes);
  spread<2, 32, 256, 4>(from + 128, to.codes);
  for (int i = 0; i < 16; ++i) to.scales[i] = static_cast<int8_t>(from[192 + i]);
  *to.block_scale = f16_at(from + 208);
}

/// scale 2, scales' high bits 2, scales' nibbles 4, nibbles 128
void iq4_xs(const uint8_t* from, Block to) {
  *to.block_scale = f16_at(from);
  uint8_t scales[8];
  spread<4, 1, 8>(from + 4, scales);
  spread<2, 1, 8, 4>(from + 2, scales);
  centre_scales(scales, to.scales);
  spread<4, 16, 256>(from + 8, to.codes);
}

/// A byte is a fraction of 256 whose first kDigits digits in base 3 are codes, one for each run.
template <int kRun, int kDigits>
void spread_trits(const uint8_t* __restrict from, uint8_t* __restrict codes) {
  constexpr uint8_t kPowers[] = {1, 3, 9, 27, 81};
  for (int digit = 0; digit < kDigits; ++digit) {
    for (int i = 0; i < kRun; ++i) codes[digit * kRun + i] = static_cast<uint8_t>(from[i] * kPowers[digit]) * 3 >> 8;
  }
}

/// five codes a byte 32, the same 16, four codes a byte 4, scale 2
void tq1_0(const uint8_t* from, Block to) {
  spread_trits<32, 5>(from, to.codes);
  spread_trits<16, 5>(from + 32, to.codes + 160);
  spread_trits<4, 4>(from + 48, to.codes + 240);
  to.scales[0] = f16_at(from + 52);
}

/// codes 64, scale 2
void tq2_0(const uint8_t* from, Block to) {
  spread<2, 32, 256>(from, to.codes);
  to.scales[0] = f16_at(from + 64);
}

constexpr int kI2sTrailingBytes = 32;

/// Runs of 32 bytes hold four runs of codes from the high bits down, without regard to where a row ends. The trailing
/// bytes start with the scale.
void i2_s(std::span<const std::byte> matrix, size_t row, UnpackedRow& to) {
  const uint8_t* __restrict from = as_numbers(matrix);
  uint8_t* __restrict codes = to.codes.data();
  const size_t runs = to.codes.size() / 32;
  for (size_t run = row * runs; run < (row + 1) * runs; ++run, codes += 32) {
    for (size_t i = 0; i < 32; ++i) codes[i] = from[run / 4 * 32 + i] >> (6 - run % 4 * 2) & 3;
  }
  to.row_scale = load<float>(from + matrix.size() - kI2sTrailingBytes);
}

template <int kColumns, int kBytes, void (*kUnpack)(const uint8_t*, Block)>
constexpr GgufType in_blocks(uint32_t id, std::string_view name) {
  const auto unpack = [](std::span<const std::byte> matrix, size_t row, UnpackedRow& to) {
    const size_t blocks = to.codes.size() / kColumns;
    const size_t groups = kColumns / to.scheme.group;
    const auto at = [](std::vector<float>& list, size_t i) { return list.empty() ? nullptr : &list[i]; };
    for (size_t i = 0; i < blocks; ++i) {
      kUnpack(as_numbers(matrix) + (row * blocks + i) * kBytes,
              {&to.codes[i * kColumns], &to.scales[i * groups], at(to.offsets, i * groups), at(to.block_scales, i),
               at(to.block_offsets, i)});
    }
  };
  return {id, name, kColumns, kBytes, unpack};
}

constexpr GgufType kTypes[] = {
    {0, "F32", 1, 4, nullptr, DType::f32},
    {1, "F16", 1, 2, nullptr, DType::f16},
    {30, "BF16", 1, 2, nullptr, DType::bf16},
    in_blocks<32, 18, small_block<4, false>>(2, "Q4_0"),
    in_blocks<32, 20, small_block<4, true>>(3, "Q4_1"),
    in_blocks<32, 22, small_block<5, false>>(6, "Q5_0"),
    in_blocks<32, 24, small_block<5, true>>(7, "Q5_1"),
    in_blocks<32, 34, q8_0>(8, "Q8_0"),
    in_blocks<256, 84, q2_k>(10, "Q2_K"),
    in_blocks<256, 110, q3_k>(11, "Q3_K"),
    in_blocks<256, 144, q4_k_or_q5_k<4>>(12, "Q4_K"),
    in_blocks<256, 176, q4_k_or_q5_k<5>>(13, "Q5_K"),
    in_blocks<256, 210, q6_k>(14, "Q6_K"),
    in_blocks<32, 18, small_block<4, false>>(20, "IQ4_NL"),
    in_blocks<256, 136, iq4_xs>(23, "IQ4_XS"),
    in_blocks<256, 54, tq1_0>(34, "TQ1_0"),
    in_blocks<256, 66, tq2_0>(35, "TQ2_0"),
    {36, "I2_S", 32, 8, i2_s, {}, kI2sTrailingBytes},
    in_blocks<32, 17, mxfp4>(39, "MXFP4"),
    // clang-format off
    {9, "Q8_1"}, {15, "Q8_K"}, {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"}, {21, "IQ3_S"},
    {22, "IQ2_S"}, {24, "I8"}, {25, "I16"}, {26, "I32"}, {27, "I64"}, {28, "F64"}, {29, "IQ1_M"}, {31, "Q4_0_4_4"},
    {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"}, {40, "GGUF's NVFP4"}, {41, "Q1_0"}, {42, "Q2_0"}, {43, "GGUF's F8_E4M3"},
    // clang-format on
};

class GgufCodec : public Codec {
 public:
  GgufCodec(const GgufType& type, Tensor stored) : type_(type), stored_(std::move(stored)) {}

  void unpack(int row, UnpackedRow& to) const override { type_.unpack(stored_.bytes, row, to); }
  void release(int first, int count) const override { release_rows(stored_, first, count); }

 private:
  const GgufType& type_;
  Tensor stored_;
};

}  // namespace

const GgufType* find_gguf_type(uint32_t id) {
  const auto* found = std::ranges::find(kTypes, id, &GgufType::id);
  return found == std::end(kTypes) ? nullptr : found;
}

void attach_codec(const GgufType& type, Tensor& tensor) {
  tensor.codec = std::make_shared<GgufCodec>(type, as_matrix(tensor));
  tensor.format = *find_format(type.name);
}

}  // namespace lanefold
