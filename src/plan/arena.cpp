#include "plan/arena.h"

#include <algorithm>
#include <unordered_map>

namespace lanefold {

Arena lay_out_arena(const Program& program, std::span<const Stage> stages, int rows) {
  std::unordered_map<ValueId, size_t> last_read;
  for (size_t i = 0; i < stages.size(); ++i) {
    for (const ValueId id : operands_of(stages[i].op).reads) last_read[id] = i;
  }

  struct Block {
    size_t begin;
    size_t end;
    size_t last_stage;
  };
  std::vector<Block> live;  // in order of address
  Arena arena;
  for (size_t i = 0; i < stages.size(); ++i) {
    for (const ValueId id : operands_of(stages[i].op).writes) {
      if (program[id].pinned) continue;
      const size_t bytes = round_up(program[id].row_bytes() * rows, kAlignment);
      size_t begin = 0;
      auto next = live.begin();
      for (; next != live.end() && next->begin < begin + bytes; ++next) begin = next->end;
      live.insert(next, {begin, begin + bytes, last_read[id]});
      arena.offsets.emplace_back(id, begin);
      arena.bytes = std::max(arena.bytes, begin + bytes);
    }
    std::erase_if(live, [&](const Block& block) { return block.last_stage <= i; });
  }
  return arena;
}

}  // namespace lanefold
