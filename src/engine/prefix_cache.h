#pragma once

#include <array>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "engine/state_pool.h"

namespace lanefold {

/// Deals out the KV cache's pages and the states, and remembers which text each full page holds until its room is
/// needed. Texts form a tree with a page at each node, and are found by their very tokens, so no hash can collide.
class PrefixCache {
 public:
  explicit PrefixCache(const Limits& limits) : pages_(limits.pages), entries_(limits.pages), states_(limits) {}

  /// Those that are free, or that only the cache holds.
  int available_pages() const { return pages_.free_pages() + static_cast<int>(idle_.size()); }
  int available_slots() const { return states_.free_slots() + static_cast<int>(snapshots_.size()); }
  /// A page must be available. The text that was used longest ago loses its last page if need be.
  int take_page();
  void share(std::span<const int> pages);
  void release(std::span<const int> pages);

  /// The pages that hold the start of `tokens`. They gain no reference.
  std::vector<int> find(std::span<const TokenId> tokens) const;
  /// Remembers that the last of `pages`, which were all entered before it, holds `tokens`. If another page does
  /// already, that one takes its place: it has the same bits.
  void enter(std::span<int> pages, std::span<const TokenId, kPageTokens> tokens);

  StatePool& states() { return states_; }
  const StatePool& states() const { return states_; }
  /// Whether a text can go on from the end of this page. Recurrent and windowed layers need a snapshot for that.
  bool can_resume(int page) const { return !states_.needed() || entries_[page].snapshot; }
  /// The state at the end of `pages`, which must be empty or resumable. Fewer than Limits::slots may be out.
  TextState take_state(std::span<const int> pages, Batch& batch);
  /// A copy of `state` for the caller to release, if a slot can be had.
  std::optional<TextState> copy_state(const TextState& state, Batch& batch);
  /// Remembers a copy of `state`, which is that at the end of `page`, if a slot can be had.
  void copy_snapshot(int page, const TextState& state, Batch& batch);
  /// Likewise, and takes `state` over.
  void keep_snapshot(int page, TextState state);
  void drop_snapshot(int page);

  /// Frees every page and state, whoever holds it, and allocates nothing.
  void reset();

 private:
  using Key = std::pair<int, std::array<TokenId, kPageTokens>>;  // the page before, or -1, and the tokens
  using Tree = std::map<Key, int>;
  using Queue = std::list<int>;  // of pages, with the one used longest ago first

  /// The cache has a reference of its own to each page that is in the tree.
  struct Entry {
    std::optional<Tree::iterator> node;
    Queue::iterator in_idle;
    std::optional<TextState> snapshot;
    Queue::iterator in_snapshots;
  };

  bool is_idle(int page) const { return entries_[page].node && !pages_.is_shared(page); }
  /// False if every slot is a running text's.
  bool free_a_slot();

  PagePool pages_;
  std::vector<Entry> entries_;
  Tree tree_;
  Queue idle_;  // Whoever holds a page holds all before it, and releases from the end. So a leaf is always first.
  StatePool states_;
  Queue snapshots_;
};

}  // namespace lanefold
