#pragma once

// Hopper's bulk copies, the barriers that they report to, and its product for a group of four waves.

#include <cuda.h>
#include <cudaTypedefs.h>

#include "backends/gpu/kernels/common.h"

namespace lanefold::gpu {

constexpr int kPanelTokens = 128;
constexpr int kGroupWaves = 4;  // that make a product together

/// Ends a phase when its arrivals are in and the bytes that they announced have landed.
class PhaseBarrier {
 public:
  DEVICE void reset(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
  }
  DEVICE void arrive() { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory"); }

  /// At this barrier's counterpart in a block of the cluster.
  DEVICE void arrive_in(int block) {
    asm volatile(
        "{ .reg .b32 far; mapa.shared::cluster.u32 far, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [far]; }" ::"r"(
            address()),
        "r"(block)
        : "memory");
  }

  DEVICE void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes) : "memory");
  }

  /// Waits for the end of the phase with this number, which must be the current one or the one before.
  DEVICE void await(int phase) {
    for (int ended = 0; ended == 0;) {
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                   : "=r"(ended)
                   : "r"(address()), "r"(phase & 1)
                   : "memory");
    }
  }

  DEVICE uint32_t address() const { return shared_address(&state_); }

 private:
  uint64_t state_;
};

/// Lets the copy engine and the product instruction see what this thread has written to shared memory.
DEVICE void publish_writes() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// A barrier for the block's first kThreads threads alone.
template <int kThreads>
DEVICE void sync_first() {
  asm volatile("bar.sync 1, %0;" ::"n"(kThreads) : "memory");
}

/// Groups of waves pass registers to each other. The counts are for each lane.
template <int kCount>
DEVICE void shrink_to_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}
template <int kCount>
DEVICE void grow_to_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

DEVICE void sync_cluster() {
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

DEVICE void copy_bulk(void* to, const void* from, int bytes, PhaseBarrier& landed) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   shared_address(to)),
               "l"(from), "r"(bytes), "r"(landed.address())
               : "memory");
}

/// Rows of 16-bit numbers, for copy_box to bring `box_rows` of them into a SharedTile.
/// The driver's function is looked up when first needed, so that the library loads where there is no driver.
inline CUtensorMap describe_rows(const void* numbers, int rows, int width, int box_rows) {
  static const auto encode = [] {
    void* function = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
    return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
  }();
  const cuuint64_t sizes[] = {static_cast<cuuint64_t>(width), static_cast<cuuint64_t>(rows)};
  const cuuint64_t row_bytes = width * sizeof(uint16_t);
  const cuuint32_t box[] = {SharedTile<1>::kColumns, static_cast<cuuint32_t>(box_rows)};
  const cuuint32_t steps[] = {1, 1};
  CUtensorMap map{};  // if encoding fails it stays invalid, and the launch reports that
  encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, const_cast<void*>(numbers), sizes, &row_bytes, box, steps,
         CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
         CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}

/// Copies one box of a matrix, with zeros for what lies outside it.
DEVICE void copy_box(void* to, const CUtensorMap& matrix, int row, int column, PhaseBarrier& landed) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" ::"r"(
          shared_address(to)),
      "l"(&matrix), "r"(column), "r"(row), "r"(landed.address())
      : "memory");
}

/// The same into both blocks of a cluster of two, each of which hears of it at its own barrier.
DEVICE void copy_box_to_pair(void* to, const CUtensorMap& matrix, int row, int column, PhaseBarrier& landed) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%2, %3}], [%4], %5;" ::"r"(shared_address(to)),
      "l"(&matrix), "r"(column), "r"(row), "r"(landed.address()), "h"(uint16_t{0b11})
      : "memory");
}

/// Describes 16 columns of a SharedTile that is aligned to 1,024 bytes: 8 rows take 1,024 bytes, in the 128-byte
/// swizzle.
DEVICE uint64_t describe_tile(const uint16_t* first) {
  return uint64_t{1} << 62 | uint64_t{1024 / 16} << 32 | uint64_t{1} << 16 | (shared_address(first) & 0x3ffff) / 16;
}

#define LANEFOLD_SUMS(s) \
  "+f"(s.at[0]), "+f"(s.at[1]), "+f"(s.at[2]), "+f"(s.at[3]), "+f"(s.at[4]), "+f"(s.at[5]), "+f"(s.at[6]), "+f"(s.at[7])
#define LANEFOLD_WGMMA(tokens, type, transposed, places, ...)                                  \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #tokens "k16.f32." type "." type " " places \
               ", 1, 1, 1, " transposed ";"                                                    \
               : __VA_ARGS__                                                                   \
               : "r"(left.pairs[0]), "r"(left.pairs[1]), "r"(left.pairs[2]), "r"(left.pairs[3]), "l"(right))
#define LANEFOLD_PLACES_16 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define LANEFOLD_PLACES_32 LANEFOLD_PLACES_16 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define LANEFOLD_PLACES_64                                           \
  LANEFOLD_PLACES_32                                                 \
  ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47" \
  ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define LANEFOLD_PLACES_128                                                      \
  LANEFOLD_PLACES_64                                                             \
  ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79"             \
  ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"             \
  ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111" \
  ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
#define LANEFOLD_TWO(first) LANEFOLD_SUMS(sums[first]), LANEFOLD_SUMS(sums[first + 1])
#define LANEFOLD_ANY_WGMMA(type, transposed)                                                                         \
  if constexpr (kTiles == 2) {                                                                                       \
    LANEFOLD_WGMMA(32, type, transposed, "{" LANEFOLD_PLACES_16 "}, {%16,%17,%18,%19}, %20", LANEFOLD_TWO(0));       \
  } else if constexpr (kTiles == 4) {                                                                                \
    LANEFOLD_WGMMA(64, type, transposed, "{" LANEFOLD_PLACES_32 "}, {%32,%33,%34,%35}, %36", LANEFOLD_TWO(0),        \
                   LANEFOLD_TWO(2));                                                                                 \
  } else if constexpr (kTiles == 16) {                                                                               \
    LANEFOLD_WGMMA(256, type, transposed, "{" LANEFOLD_PLACES_128 "}, {%128,%129,%130,%131}, %132", LANEFOLD_TWO(0), \
                   LANEFOLD_TWO(2), LANEFOLD_TWO(4), LANEFOLD_TWO(6), LANEFOLD_TWO(8), LANEFOLD_TWO(10),             \
                   LANEFOLD_TWO(12), LANEFOLD_TWO(14));                                                              \
  } else {                                                                                                           \
    LANEFOLD_WGMMA(128, type, transposed, "{" LANEFOLD_PLACES_64 "}, {%64,%65,%66,%67}, %68", LANEFOLD_TWO(0),       \
                   LANEFOLD_TWO(2), LANEFOLD_TWO(4), LANEFOLD_TWO(6));                                               \
  }

/// Starts multiply_add of each wave's `left` with 2, 4, 8 or 16 tiles that four waves read together. It gives the same
/// bits.
/// If kTransposed, the operand's rows are the tile's columns.
template <DType kType, bool kTransposed = false, int kTiles>
DEVICE void start_multiply_add(Sums (&sums)[kTiles], const Left& left, uint64_t right) {
  if constexpr (kType == DType::bf16 && kTransposed) {
    LANEFOLD_ANY_WGMMA("bf16", "1")
  } else if constexpr (kType == DType::bf16) {
    LANEFOLD_ANY_WGMMA("bf16", "0")
  } else if constexpr (kTransposed) {
    LANEFOLD_ANY_WGMMA("f16", "1")
  } else {
    LANEFOLD_ANY_WGMMA("f16", "0")
  }
}

/// Keeps the compiler from moving a use of the sums across this point.
DEVICE void hold(Sums& sums) { asm volatile("" : LANEFOLD_SUMS(sums)::"memory"); }

template <class Part, int kCount>
DEVICE void hold(Part (&sums)[kCount]) {
  UNROLL
  for (Part& part : sums) hold(part);
}

/// Goes between writing the operands' registers and starting the products.
template <class AllSums>
DEVICE void begin_products(AllSums& sums) {
  hold(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits for all groups of products but the last, whose sums stay out of reach.
DEVICE void await_earlier_products() { asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory"); }

template <class AllSums>
DEVICE void await_products(AllSums& sums) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  hold(sums);
}

}  // namespace lanefold::gpu
