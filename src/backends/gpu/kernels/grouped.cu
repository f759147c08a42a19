#include "backends/gpu/kernels/grouped.h"

#include "plan/arena.h"

namespace lanefold::gpu {
namespace {

constexpr int kSortThreads = 512;
constexpr int kGatherThreads = 128;

struct SortArguments {
  const int* choices;
  int pair_count;
  int experts;
  int tokens;
  int tile_count;
  int* pairs;
  RowTile* tiles;
};

/// The compiler reads the counts four at a time, and should not read what other threads are writing.
LANEFOLD_PORTABLE int padded_experts(int experts) { return round_up(experts, 4); }

/// One block. An expert's pairs come in any order, which no product depends on.
KERNEL(kSortThreads) sort_pairs(SortArguments a) {
  int* const counts = &shared_memory<int>();
  int* const next_places = counts + padded_experts(a.experts);
  const auto choice = [&](int pair) { return a.choices[pair]; };
  for (int expert = thread_index(); expert < a.experts; expert += kSortThreads) counts[expert] = 0;
  await_inputs();
  for (int tile = thread_index(); tile < a.tile_count; tile += kSortThreads) a.tiles[tile] = {};
  sync_block();
  for_each_loaded<kSortThreads, 8>(a.pair_count, choice, [&](int, int expert) { atomic_add(&counts[expert], 1); });
  sync_block();
  for (int expert = thread_index(); expert < a.experts; expert += kSortThreads) {
    int first = 0;
    int tile = 0;
    for (int earlier = 0; earlier < expert; ++earlier) {
      first += counts[earlier];
      tile += divide_up(counts[earlier], a.tokens);
    }
    next_places[expert] = first;
    for (int done = 0; done < counts[expert]; done += a.tokens) {
      a.tiles[tile++] = {first + done, std::min(counts[expert] - done, a.tokens), expert};
    }
  }
  sync_block();
  for_each_loaded<kSortThreads, 8>(a.pair_count, choice,
                                   [&](int pair, int expert) { a.pairs[atomic_add(&next_places[expert], 1)] = pair; });
}

struct GatherArguments {
  const int* pairs;
  const Quad* in;  // eight 16-bit numbers each
  int row_quads;
  int sharers;  // pairs that have the same input
  Quad* sorted;
};

KERNEL(kGatherThreads) gather_inputs(GatherArguments a) {
  await_inputs();
  const Quad* from = a.in + static_cast<size_t>(a.pairs[block_x()] / a.sharers) * a.row_quads;
  Quad* to = a.sorted + static_cast<size_t>(block_x()) * a.row_quads;
  for_each_loaded<kGatherThreads, 4>(
      a.row_quads, [&](int i) { return from[i]; }, [&](int i, const Quad& quad) { to[i] = quad; });
}

}  // namespace

PairSorter::PairSorter(const ExpertLinear& op, const Site& site, int tokens)
    : op_(op),
      tokens_(tokens),
      experts_((*site.program)[op.projection.weight].experts()),
      inputs_((*site.program)[op.projection.weight].columns),
      chosen_(width_of(site, op.choices)),
      most_pairs_(site.bucket.rows * chosen_),
      tiles_offset_(round_up(sizeof(int) * most_pairs_, kAlignment)),
      inputs_offset_(tiles_offset_ + round_up(sizeof(RowTile) * tiles_for(most_pairs_), kAlignment)) {}

Product PairSorter::sort(const GpuCall& call) const {
  const int count = call.rows * chosen_;
  auto* pairs = reinterpret_cast<int*>(call.scratch);
  auto* tiles = reinterpret_cast<RowTile*>(call.scratch + tiles_offset_);
  auto* sorted = reinterpret_cast<Quad*>(call.scratch + inputs_offset_);
  call.stream->launch(sort_pairs, {{1}, kSortThreads, 2 * sizeof(int) * padded_experts(experts_)},
                      {call.address<int>(op_.choices), count, experts_, tokens_, tiles_for(count), pairs, tiles});
  call.stream->launch(
      gather_inputs, {{count}, kGatherThreads},
      {pairs, call.address<Quad>(op_.in), inputs_ / 8, width_of(call, op_.in) == inputs_ ? chosen_ : 1, sorted});
  Product product(op_);
  product.sorted = {sorted, count, tiles, tiles_for(count), pairs};
  return product;
}

Site site_of_one_expert(const ExpertLinear& op, Site site) {
  const int pairs = site.bucket.rows * width_of(site, op.choices);
  site.bucket.rows = std::min(site.bucket.rows, divide_up(2 * pairs, (*site.program)[op.projection.weight].experts()));
  return site;
}

}  // namespace lanefold::gpu
