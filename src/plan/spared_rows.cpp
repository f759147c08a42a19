#include "plan/spared_rows.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace lanefold {
namespace {

template <class... Kinds>
bool is_one_of(const Op& op) {
  return (std::holds_alternative<Kinds>(op) || ...);
}

bool is_worth_sparing(const Op& op) { return is_one_of<Linear, FusedLinear, BitLinear, PagedAttention>(op); }

/// Whether a row of its operands affects only that row of its results, whatever numbers it holds.
bool keeps_rows_apart(const Op& op) {
  return is_worth_sparing(op) ||
         is_one_of<Slice, Add, Scale, Activate, RmsNorm, LayerNorm, FusedAddRmsNorm, QuantizeRows, Rotate>(op);
}

}  // namespace

void spare_rows(const Program& program, std::span<Stage> trunk) {
  const std::span<const Op> head = program.ops(Section::head);
  if (head.empty()) return;
  const ValueId selected = std::get<SelectRows>(head.front()).in;
  // For each value that has yet to be met where it is written, how many first columns only the outputs' rows need.
  std::map<ValueId, int> spared{{selected, program[selected].width}};
  const auto columns_of = [&](ValueId id) {
    return spared.contains(id) && (id == selected || !program[id].pinned) ? spared[id] : 0;
  };
  for (Stage& stage : trunk | std::views::reverse) {
    const Operands operands = operands_of(stage.op);
    if (is_worth_sparing(stage.op)) stage.spared_columns = columns_of(*operands.writes.begin());
    const bool whole =
        std::ranges::all_of(operands.writes, [&](ValueId id) { return columns_of(id) == program[id].width; });
    for (const ValueId id : operands.reads) {
      int columns = whole && keeps_rows_apart(stage.op) ? program[id].width : 0;
      if (const auto* append = std::get_if<FusedRopeQkAppend>(&stage.op); whole && append != nullptr) {
        columns = program[append->out].width;  // the queries come first
      }
      int& known = spared.try_emplace(id, columns).first->second;
      known = std::min(known, columns);
    }
    for (const ValueId id : operands.writes) spared.erase(id);
    if (std::ranges::all_of(spared | std::views::values, [](int columns) { return columns == 0; })) return;
  }
}

}  // namespace lanefold
