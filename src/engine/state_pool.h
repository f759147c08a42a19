#pragma once

#include <vector>

#include "engine/page_pool.h"
#include "ops/batch.h"
#include "plan/backend.h"

namespace lanefold {

/// What a model with recurrent or windowed layers remembers of a text, beside its ordinary pages. Unlike those it
/// cannot be cut back: it serves only a text that goes on from exactly `tokens`.
struct TextState {
  int slot = 0;
  int tokens = 0;
  std::vector<int> window_pages;  // a page table, whose entries before `first_held` have been given back
  int first_held = 0;
};

/// Deals out slots and the windowed caches' pages. There are enough of those pages for every slot's window.
class StatePool {
 public:
  explicit StatePool(const Limits& limits)
      : window_(limits.window), needed_(limits.slots > 0), slots_(limits.slots), pages_(limits.window_pages()) {}

  /// Whether the model has such layers. If not, the calls below deal out nothing.
  bool needed() const { return needed_; }
  bool has_room() const { return !needed_ || slots_.free_pages() > 0; }
  int free_slots() const { return slots_.free_pages(); }
  int free_pages() const { return pages_.free_pages(); }

  /// The state of an empty text, or if none is needed, of any. There must be room.
  TextState take(int tokens = 0);
  /// A copy of `state` as it is before `batch` runs. There must be room. The two share their pages, so unless the last
  /// is full, only one of them may go on at a time.
  TextState copy(const TextState& state, Batch& batch);
  void release(const TextState& state);
  /// Frees every slot and page.
  void reset();

  /// Before a step that reads `count` more tokens.
  void extend(TextState& state, int count);
  /// After it. Gives back the pages that no later token will see.
  void advance(TextState& state, int count);

 private:
  int window_;
  bool needed_;
  PagePool slots_;
  PagePool pages_;
};

}  // namespace lanefold
