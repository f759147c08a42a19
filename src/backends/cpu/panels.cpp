#include "backends/cpu/panels.h"

#include <cstring>
#include <new>

#include "backends/cpu/kernels/kernels.h"

namespace lanefold {
namespace {

/// A thread gives the file's pages back each time that it has packed about this much.
constexpr size_t kReleaseBytes = size_t{1} << 20;

/// Transposes kPanelOutputs rows, each `length` words long.
template <class Word>
void interleave(const std::byte* rows, size_t length, std::byte* panel) {
  // A square block at a time, since rows that are a power of two apart evict each other from the cache.
  constexpr size_t kBlock = kPanelOutputs;
  for (size_t first = 0; first < length; first += kBlock) {
    const size_t count = std::min(kBlock, length - first);
    for (size_t output = 0; output < kPanelOutputs; ++output) {
      const std::byte* from = rows + (output * length + first) * sizeof(Word);
      std::byte* to = panel + (first * kPanelOutputs + output) * sizeof(Word);
#pragma GCC unroll 8
      for (size_t i = 0; i < count; ++i) {
        std::memcpy(to + i * kPanelOutputs * sizeof(Word), from + i * sizeof(Word), sizeof(Word));
      }
    }
  }
}

void balance_on_target(int64_t highway_target, const PanelShape& shape, std::byte* panel) {
#define LANEFOLD_BALANCE_ON(target, instruction_set) \
  if (highway_target == (target)) return instruction_set::balance_panel(shape, panel);
  HWY_VISIT_TARGETS(LANEFOLD_BALANCE_ON)
#undef LANEFOLD_BALANCE_ON
}

void pack_rows(const InstructionSet& instructions, const Weight& weight, PanelShape shape, int begin, int end,
               std::byte* to) {
  const size_t row_bytes = shape.row_bytes();
  std::vector<std::byte> rows(kPanelOutputs * row_bytes);
  for (int first = begin; first < end; first += kPanelOutputs) {
    const int count = std::min(kPanelOutputs, end - first);
    if (shape.padded_inputs() == shape.inputs) {
      weight.read_rows(first, count, shape.type, rows.data());
    } else {
      for (int r = 0; r < count; ++r) weight.read_rows(first + r, 1, shape.type, &rows[r * row_bytes]);
    }
    std::ranges::fill(std::span(rows).subspan(count * row_bytes), std::byte{0});
    const auto transpose = shape.type == DType::f16 ? interleave<uint16_t> : interleave<uint32_t>;
    transpose(rows.data(), shape.padded_inputs() / shape.run(), to + shape.offset(first, 0));
    if (shape.is_paired(instructions))
      balance_on_target(instructions.highway_target, shape, to + shape.start_of_panel(first));
  }
}

}  // namespace

size_t bytes_in_panels(const Weight& weight, DType type) {
  return PanelShape{type, weight.columns}.panel_bytes() * divide_up(weight.rows(), kPanelOutputs);
}

Status pack_in_shares(Team& team, const Weight& weight, size_t panel_bytes, const std::function<void(int, int)>& pack) {
  const int rows = weight.rows();
  const int fair_share = divide_up(rows, kPanelOutputs * team.size());  // an expert's matrix may be smaller
  const int task_rows = kPanelOutputs * std::min(static_cast<int>(divide_up(kReleaseBytes, panel_bytes)), fair_share);
  std::atomic<bool> out_of_memory = false;
  team.run([&](int thread) noexcept {
    try {
      team.share(thread, divide_up(rows, task_rows), [&](int begin, int end) {
        for (int task = begin; task < end; ++task) {
          const int count = std::min(task_rows, rows - task * task_rows);
          pack(task * task_rows, task * task_rows + count);
          weight.release_rows(task * task_rows, count);
        }
      });
    } catch (const std::bad_alloc&) {
      out_of_memory = true;
    }
  });
  if (out_of_memory) {
    return fail(ErrorKind::out_of_memory, "memory ran out while packing {}; free some, or use a smaller model",
                weight.name());
  }
  weight.release_rows(0, rows);  // a page fault maps its neighbours too, some of which had been released already
  return {};
}

Status pack_panels(Team& team, const InstructionSet& instructions, const Weight& weight, DType type, std::byte* to) {
  const PanelShape shape{type, weight.columns};
  return pack_in_shares(team, weight, shape.panel_bytes(),
                        [&](int begin, int end) { pack_rows(instructions, weight, shape, begin, end, to); });
}

}  // namespace lanefold
