// Vectors of f32, and the arithmetic that fused and simple kernels share so that they round alike.
// Highway includes this once for each instruction set, hence the guard that toggles.

#if defined(LANEFOLD_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEFOLD_CPU_SIMD_INL_H
#undef LANEFOLD_CPU_SIMD_INL_H
#else
#define LANEFOLD_CPU_SIMD_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <cmath>
#include <cstring>
#include <numbers>

#include "backends/cpu/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
constexpr FloatTag kFloats;
constexpr int kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Floats splat(float number) { return hn::Set(kFloats, number); }

/// Loads a whole vector of `Stored`, widened.
template <class Stored>
HWY_INLINE Floats load_as(const void* from) {
  const auto stored = hn::LoadU(hn::Rebind<Stored, FloatTag>(), static_cast<const Stored*>(from));
  if constexpr (std::is_same_v<Stored, float>) {
    return stored;
  } else if constexpr (std::is_same_v<Stored, hwy::float16_t> && HWY_TARGET == HWY_SSE2) {
    // Highway's emulation reads infinity and NaN as numbers from 2^16, which would hide an overflow.
    const Floats widened = hn::PromoteTo(kFloats, stored);
    return hn::Or(widened, hn::IfThenElseZero(hn::Abs(widened) >= splat(0x1p16F), hn::Inf(kFloats)));
  } else {
    return hn::PromoteTo(kFloats, stored);
  }
}

template <class Stored>
HWY_INLINE void store_as(Floats numbers, void* to) {
  const hn::Rebind<Stored, FloatTag> tag;
  hn::StoreU(hn::DemoteTo(tag, numbers), tag, static_cast<Stored*>(to));
}

/// Up to one vector's worth of a row.
struct Piece {
  int first;
  int count;
};

template <class Visit>
HWY_INLINE void for_each_piece(int count, const Visit& visit) {
  int first = 0;
  for (; first + kLanes <= count; first += kLanes) visit(Piece{first, kLanes});
  if (first < count) visit(Piece{first, count - first});
}

/// Asks for a cache line, and takes it from any other core that has a copy.
HWY_INLINE void prefetch_to_write(const void* wanted) { __builtin_prefetch(wanted, 1); }

/// Calls `visit(i)` for each i below kCount with no loop left, so that arrays of vectors can live in registers.
template <int kCount, class Visit>
HWY_INLINE void unrolled(const Visit& visit) {
  if constexpr (kCount > 1) unrolled<kCount - 1>(visit);
  visit(kCount - 1);
}

/// Consecutive numbers of any float type.
class Numbers {
 public:
  Numbers(const void* data, DType type) : data_(static_cast<std::byte*>(const_cast<void*>(data))), type_(type) {}
  Numbers(const float* data) : Numbers(data, DType::f32) {}
  Numbers(const CpuCall& call, ValueId id, int r) : Numbers(call.row(id, r), (*call.program)[id].type) {}

  Numbers operator+(size_t count) const { return {data_ + count * size_of(type_), type_}; }

  /// Lanes past the piece are zero.
  HWY_INLINE Floats operator[](Piece piece) const {
    const Numbers from = *this + piece.first;
    return HWY_LIKELY(piece.count == kLanes) ? from.load_whole() : from.load_part(piece.count);
  }

  HWY_INLINE void store(Piece piece, Floats numbers) const {
    const Numbers to = *this + piece.first;
    HWY_LIKELY(piece.count == kLanes) ? to.store_whole(numbers) : to.store_part(numbers, piece.count);
  }

 private:
  HWY_INLINE Floats load_whole() const {
    if (type_ == DType::f16) return load_as<hwy::float16_t>(data_);
    return type_ == DType::bf16 ? load_as<hwy::bfloat16_t>(data_) : load_as<float>(data_);
  }

  HWY_INLINE void store_whole(Floats numbers) const {
    if (type_ == DType::f16) return store_as<hwy::float16_t>(numbers, data_);
    if (type_ == DType::bf16) return store_as<hwy::bfloat16_t>(numbers, data_);
    hn::StoreU(numbers, kFloats, reinterpret_cast<float*>(data_));
  }

  HWY_NOINLINE Floats load_part(int count) const {
    float whole[kLanes] = {};
    std::memcpy(whole, data_, count * size_of(type_));
    return Numbers(whole, type_).load_whole();
  }

  HWY_NOINLINE void store_part(Floats numbers, int count) const {
    float whole[kLanes];
    Numbers(whole, type_).store_whole(numbers);
    std::memcpy(data_, whole, count * size_of(type_));
  }

  std::byte* data_;
  DType type_;
};

inline void convert(Numbers from, int count, Numbers to) {
  for_each_piece(count, [&](Piece piece) HWY_ATTR { to.store(piece, from[piece]); });
}

/// e^x, capped below infinity, and zero where it would be far subnormal. Highway's own takes twice as long, and turns
/// NaN into zero, which would hide a broken model.
HWY_INLINE Floats exponential(Floats x) {
  // x = n ln 2 + r. Adding kRounder leaves n in a float's low bits, with the bias of an exponent.
  constexpr float kRounder = 0x1.8p23F + 127;
  constexpr float kCoarseLn2 = 0x1.62ep-1F;  // whose products with n are exact
  const Floats bounded = hn::Clamp(x, splat(-88), splat(88));
  const Floats rounded = hn::MulAdd(bounded, splat(std::numbers::log2e_v<float>), splat(kRounder));
  const Floats n = rounded - splat(kRounder);
  const Floats r =
      hn::NegMulAdd(n, splat(std::numbers::ln2 - kCoarseLn2), hn::NegMulAdd(n, splat(kCoarseLn2), bounded));
  const Floats power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<FloatTag>(), rounded)));

  // Taylor's series of e^r - 1, two terms at a time so that they do not wait for each other.
  const auto terms = [&](float first, float second)
                         HWY_ATTR { return hn::MulAdd(r, splat(1 / second), splat(1 / first)); };
  const Floats square = r * r;
  const Floats high = hn::MulAdd(hn::MulAdd(terms(720, 5040), square, terms(24, 120)), square, terms(2, 6));
  return hn::MulAdd(hn::MulAdd(high, square, r), power, hn::Or(power, hn::VecFromMask(kFloats, hn::IsNaN(x))));
}

HWY_INLINE Floats soft_cap(Floats x, float cap) {
  return hn::IfThenElse(hn::IsNaN(x), x, splat(cap) * hn::Tanh(kFloats, x / splat(cap)));
}

HWY_INLINE Floats times_sigmoid(Floats x, Floats gate) { return x / (splat(1) + exponential(hn::Neg(gate))); }

inline Floats gelu_erf(Floats x) {
  float lanes[kLanes];
  hn::StoreU(x, kFloats, lanes);
  for (float& lane : lanes) lane *= std::erfc(-lane / std::numbers::sqrt2_v<float>) / 2;
  return hn::LoadU(kFloats, lanes);
}

HWY_INLINE Floats activate(Activation activation, Floats x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), and 2u is sqrt(8 / pi) (x + 0.044715 x³).
  constexpr float kGeluSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Floats positive = hn::IfThenZeroElse(x < splat(0), x);
  switch (activation) {
    case Activation::none: return x;
    case Activation::silu: return times_sigmoid(x, x);
    case Activation::gelu_tanh: return times_sigmoid(x, splat(kGeluSlope) * hn::MulAdd(splat(0.044715F) * x, x * x, x));
    case Activation::gelu_erf: return gelu_erf(x);
    case Activation::relu: return positive;
    case Activation::relu_squared: return positive * positive;
    case Activation::sigmoid: return times_sigmoid(splat(1), x);
    case Activation::quick_gelu: return times_sigmoid(x, splat(1.702F) * x);
  }
  __builtin_unreachable();
}

/// 1 / sqrt(mean((x - centre)²) + epsilon)
inline float inverse_deviation(const float* x, int count, float centre, float epsilon) {
  Floats squares = splat(0);
  for_each_piece(count, [&](Piece piece) HWY_ATTR {
    const Floats offsets = hn::IfThenElseZero(hn::FirstN(kFloats, piece.count), Numbers(x)[piece] - splat(centre));
    squares = hn::MulAdd(offsets, offsets, squares);
  });
  return 1 / std::sqrt(hn::ReduceSum(kFloats, squares) / static_cast<float>(count) + epsilon);
}

/// Norms `count` numbers, in groups as long as the weight.
inline void rms_norm(const CpuCall& call, const Norm& norm, const float* x, int count, Numbers out) {
  const int length = (*call.program)[norm.weight].rows();
  const Numbers weight = call.vector(norm.weight);
  for (int first = 0; first < count; first += length) {
    const float scale = inverse_deviation(x + first, length, 0, norm.epsilon);
    for_each_piece(length, [&](Piece piece) HWY_ATTR {
      (out + first).store(piece, Numbers(x + first)[piece] * splat(scale) * (weight[piece] + splat(norm.offset)));
    });
  }
}

/// max |x|, or NaN if a number is not finite.
HWY_INLINE float largest_magnitude(const float* x, int count) {
  Floats largest = splat(0);
  Floats flaws = splat(0);
  for_each_piece(count, [&](Piece piece) HWY_ATTR {
    const Floats numbers = Numbers(x)[piece];
    largest = hn::Max(largest, hn::Abs(numbers));
    flaws = hn::MulAdd(numbers, splat(0), flaws);
  });
  return hn::AllFalse(kFloats, hn::IsNaN(flaws)) ? hn::ReduceMax(kFloats, largest) : NAN;
}

/// Sums that stay in registers. Each lane takes its terms in the order given, so a tile's shape never changes its bits.
template <int kRows, int kVectors>
class Tile {
 public:
  HWY_INLINE Tile() {
    for_each([](int /*r*/, int /*v*/, Floats& sum) HWY_ATTR { sum = splat(0); });
  }

  /// sum(r, v) = multiply_add(row(r), column(v), sum(r, v))
  template <class RowFactor, class ColumnFactor, class MultiplyAdd>
  HWY_INLINE void add(const RowFactor& row, const ColumnFactor& column, const MultiplyAdd& multiply_add) {
    Floats columns[kVectors];
    HWY_UNROLL(16)
    for (int v = 0; v < kVectors; ++v) columns[v] = column(v);
    for_each([&](int r, int v, Floats& sum) HWY_ATTR { sum = multiply_add(splat(row(r)), columns[v], sum); });
  }

  template <class RowFactor, class ColumnFactor>
  HWY_INLINE void add(const RowFactor& row, const ColumnFactor& column) {
    add(row, column, [](Floats x, Floats y, Floats sum) HWY_ATTR { return hn::MulAdd(x, y, sum); });
  }

  HWY_INLINE Floats& at(int r, int v) { return sums_[r][v]; }

  HWY_INLINE void store(float* to, size_t stride) {
    for_each([&](int r, int v, Floats& sum) HWY_ATTR { hn::Store(sum, kFloats, to + r * stride + v * kLanes); });
  }

  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) {
    HWY_UNROLL(16)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(16)
      for (int v = 0; v < kVectors; ++v) visit(r, v, sums_[r][v]);
    }
  }

 private:
  Floats sums_[kRows][kVectors];
};

/// How many vectors a tile may hold: three quarters of the registers, which leaves room for the factors.
constexpr int kTileSums = HWY_REGISTERS * 3 / 4;

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
