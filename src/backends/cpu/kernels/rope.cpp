// From the QKV projection to rotated queries and a filled cache.

#include "backends/cpu/kernels/pages.h"
#include "backends/cpu/kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/rope.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {
namespace {

/// Norms and turns the heads of one row.
class HeadTurner {
 public:
  HeadTurner(const CpuCall& call, const RopeScratch& scratch, const Rope& rope, int head_size, int r)
      : call_(call),
        scratch_(scratch),
        head_size_(head_size),
        pairs_(given(rope.frequencies) ? (*call.program)[rope.frequencies].rows() : 0),
        paired_(rope.paired) {
    for (int i = 0; i < pairs_; ++i) {
      const float angle = static_cast<float>(call.batch.rows[r].position) * call.vector(rope.frequencies)[i];
      const int place = paired_ ? 2 * i + 1 : i;
      scratch.cosines[place] = std::cos(angle) * rope.scale;
      scratch.sines[place] = std::sin(angle) * rope.scale;
      if (!paired_) continue;
      scratch.cosines[place - 1] = scratch.cosines[place];
      scratch.sines[place - 1] = -scratch.sines[place];
    }
  }

  /// The result lasts until the next call.
  const float* turn(const float* head, const Norm& norm = {}) const {
    if (given(norm.weight)) {
      rms_norm(call_, norm, head, head_size_, scratch_.head);
    } else {
      std::copy_n(head, head_size_, scratch_.head);
    }
    paired_ ? turn_neighbours() : turn_halves();
    return scratch_.head;
  }

 private:
  void turn_neighbours() const {
    const Numbers head = scratch_.head;
    for_each_piece(2 * pairs_, [&](Piece piece) HWY_ATTR {
      const Floats numbers = head[piece];
      head.store(piece, numbers * Numbers(scratch_.cosines)[piece] +
                            hn::Reverse2(kFloats, numbers) * Numbers(scratch_.sines)[piece]);
    });
  }

  void turn_halves() const {
    const Numbers low = scratch_.head;
    const Numbers high = scratch_.head + pairs_;
    for_each_piece(pairs_, [&](Piece piece) HWY_ATTR {
      const Floats x = low[piece];
      const Floats y = high[piece];
      const Floats cosine = Numbers(scratch_.cosines)[piece];
      const Floats sine = Numbers(scratch_.sines)[piece];
      low.store(piece, x * cosine - y * sine);
      high.store(piece, y * cosine + x * sine);
    });
  }

  const CpuCall& call_;
  const RopeScratch& scratch_;
  int head_size_;
  int pairs_;
  bool paired_;
};

void append(const CpuCall& call, CacheId cache, int r, int head, const float* key, const float* value) {
  const DType type = call.program->operand_type();
  const int size = (*call.program)[cache].head_size;
  const HeadPages pages(call, cache, head);
  const int slot = call.batch.rows[r].in((*call.program)[cache].windowed()).slot;
  const int page = slot / kPageTokens;
  const int place = slot % kPageTokens;
  convert(value, size, {pages.values(page) + place * size, type});
  for_each_piece(size, [&](Piece piece) HWY_ATTR {
    uint16_t rounded[2 * kLanes];  // the compiler cannot tell that `type` is not f32
    Numbers(rounded, type).store({0, kLanes}, Numbers(key)[piece]);
    for (int i = 0; i < piece.count; ++i) pages.keys(page)[(piece.first + i) * kPageTokens + place] = rounded[i];
  });
}

}  // namespace

void launch(const Rotate& op, const CpuCall& call) {
  const auto scratch = scratch_of<RopeScratch>(op, call);
  call.for_each(call.rows, [&](int r) HWY_ATTR {
    const HeadTurner turner(call, scratch, op.rope, op.head_size, r);
    for (int first = 0; first < call.width(op.in); first += op.head_size) {
      convert(turner.turn(call.row(op.in, r) + first), op.head_size, Numbers(call, op.out, r) + first);
    }
  });
}

void launch(const KvAppend& op, const CpuCall& call) {
  const Cache& cache = (*call.program)[op.cache];
  call.for_each(call.rows, [&](int r) HWY_ATTR {
    for (int head = 0; head < cache.heads; ++head) {
      const int first = head * cache.head_size;
      append(call, op.cache, r, head, call.row(op.keys, r) + first, call.row(op.values, r) + first);
    }
  });
}

void launch(const FusedRopeQkAppend& op, const CpuCall& call) {
  const Cache& cache = (*call.program)[op.cache];
  const int query_width = call.width(op.out);
  const auto scratch = scratch_of<RopeScratch>(op, call);
  call.for_each(call.rows, [&](int r) HWY_ATTR {
    const HeadTurner turner(call, scratch, op.rope, cache.head_size, r);
    const float* queries = call.row(op.qkv, r);
    for (int first = 0; first < query_width; first += cache.head_size) {
      convert(turner.turn(queries + first, op.query_norm), cache.head_size, Numbers(call, op.out, r) + first);
    }
    for (int head = 0; head < cache.heads; ++head) {
      const float* key = queries + query_width + head * cache.head_size;
      const float* value = key + cache.width();
      if (given(op.value_norm.weight)) {
        rms_norm(call, op.value_norm, value, cache.head_size, scratch.value);
        value = scratch.value;
      }
      append(call, op.cache, r, head, turner.turn(key, op.key_norm), value);
    }
  });
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
