#include "engine/page_pool.h"

#include <numeric>
#include <ranges>

namespace lanefold {

PagePool::PagePool(int pages) : references_(pages) { reset(); }

void PagePool::reset() {
  free_.resize(references_.size());
  std::iota(free_.rbegin(), free_.rend(), 0);
}

int PagePool::take() {
  const int page = free_.back();
  free_.pop_back();
  references_[page] = 1;
  return page;
}

void PagePool::share(std::span<const int> pages) {
  for (const int page : pages) ++references_[page];
}

void PagePool::release(std::span<const int> pages) {
  for (const int page : std::views::reverse(pages)) {
    if (--references_[page] == 0) free_.push_back(page);
  }
}

}  // namespace lanefold
