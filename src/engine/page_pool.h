#pragma once

#include <span>
#include <vector>

namespace lanefold {

/// Counts the references to each page of the KV cache. A page with none is free.
class PagePool {
 public:
  explicit PagePool(int pages);

  int free_pages() const { return static_cast<int>(free_.size()); }
  bool is_shared(int page) const { return references_[page] > 1; }

  /// A page with one reference. There must be a free one.
  int take();
  void share(std::span<const int> pages);
  void release(std::span<const int> pages);
  /// Frees them all.
  void reset();

 private:
  std::vector<int> references_;
  std::vector<int> free_;  // taken from the back, so that memory already touched is used first
};

}  // namespace lanefold
