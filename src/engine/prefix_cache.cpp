#include "engine/prefix_cache.h"

#include <algorithm>
#include <ranges>

namespace lanefold {

int PrefixCache::take_page() {
  if (pages_.free_pages() > 0) return pages_.take();
  const int page = idle_.front();
  idle_.pop_front();
  drop_snapshot(page);
  if (const auto node = std::exchange(entries_[page].node, std::nullopt)) tree_.erase(*node);
  return page;
}

void PrefixCache::share(std::span<const int> pages) {
  for (const int page : pages) {
    if (is_idle(page)) idle_.erase(entries_[page].in_idle);
  }
  pages_.share(pages);
}

void PrefixCache::release(std::span<const int> pages) {
  pages_.release(pages);
  for (const int page : std::views::reverse(pages)) {
    if (is_idle(page)) entries_[page].in_idle = idle_.insert(idle_.end(), page);
  }
}

std::vector<int> PrefixCache::find(std::span<const TokenId> tokens) const {
  std::vector<int> pages;
  for (Key key{-1, {}}; tokens.size() >= kPageTokens; tokens = tokens.subspan(kPageTokens)) {
    std::ranges::copy(tokens.first(kPageTokens), key.second.begin());
    const auto node = tree_.find(key);
    if (node == tree_.end()) break;
    key.first = pages.emplace_back(node->second);
  }
  return pages;
}

void PrefixCache::enter(std::span<int> pages, std::span<const TokenId, kPageTokens> tokens) {
  Key key{pages.size() > 1 ? pages[pages.size() - 2] : -1, {}};
  std::ranges::copy(tokens, key.second.begin());
  const auto [node, is_new] = tree_.try_emplace(key, pages.back());
  share({&node->second, 1});
  if (is_new) {
    entries_[pages.back()].node = node;
  } else {
    release(pages.last(1));
    pages.back() = node->second;
  }
}

bool PrefixCache::free_a_slot() {
  if (!states_.has_room() && !snapshots_.empty()) drop_snapshot(snapshots_.front());
  return states_.has_room();
}

TextState PrefixCache::take_state(std::span<const int> pages, Batch& batch) {
  Entry* entry = pages.empty() ? nullptr : &entries_[pages.back()];
  if (entry == nullptr || !entry->snapshot) {
    free_a_slot();
    return states_.take(static_cast<int>(pages.size()) * kPageTokens);
  }
  snapshots_.erase(entry->in_snapshots);
  if (!free_a_slot()) return *std::exchange(entry->snapshot, std::nullopt);
  entry->in_snapshots = snapshots_.insert(snapshots_.end(), pages.back());
  return states_.copy(*entry->snapshot, batch);
}

std::optional<TextState> PrefixCache::copy_state(const TextState& state, Batch& batch) {
  if (!free_a_slot()) return {};
  return states_.copy(state, batch);
}

void PrefixCache::copy_snapshot(int page, const TextState& state, Batch& batch) {
  if (!can_resume(page) && free_a_slot()) keep_snapshot(page, states_.copy(state, batch));
}

void PrefixCache::keep_snapshot(int page, TextState state) {
  if (can_resume(page)) return states_.release(state);
  entries_[page].snapshot = std::move(state);
  entries_[page].in_snapshots = snapshots_.insert(snapshots_.end(), page);
}

void PrefixCache::drop_snapshot(int page) {
  Entry& entry = entries_[page];
  if (!entry.snapshot) return;
  states_.release(*entry.snapshot);
  entry.snapshot.reset();
  snapshots_.erase(entry.in_snapshots);
}

void PrefixCache::reset() {
  std::ranges::fill(entries_, Entry{});
  tree_.clear();
  idle_.clear();
  snapshots_.clear();
  pages_.reset();
  states_.reset();
}

}  // namespace lanefold
