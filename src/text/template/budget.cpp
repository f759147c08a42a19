#include "text/template/budget.h"

#include <utility>

#include "base/sizes.h"
#include "text/template/fault.h"

namespace lanefold::jinja {
namespace {

constexpr size_t kAllocationOverhead = 128;  // the owner, its reference counts and the heap's own records

thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget() : outer_(std::exchange(current_budget, this)) {}
Budget::~Budget() { current_budget = outer_; }

void spend(size_t steps) {
  if (current_budget == nullptr) return;
  current_budget->steps_ += steps;
  if (current_budget->out_of_steps()) refuse("rendering takes more than the limit of {} steps", with_commas(kMaxSteps));
}

Allocation::Allocation() : budget_(current_budget) { grow(kAllocationOverhead); }

Allocation::~Allocation() {
  if (metered()) budget_->live_bytes_ -= bytes_;
}

void Allocation::grow(size_t bytes) {
  if (!metered()) return;
  spend_on_bytes(bytes);
  if (budget_->live_bytes_ + bytes > kMaxLiveBytes) {
    refuse("rendering holds more than the limit of {} of values", in_binary_units(kMaxLiveBytes));
  }
  budget_->live_bytes_ += bytes;
  bytes_ += bytes;
}

Descent::Descent(int& depth, int limit, std::string_view what) : depth_(&depth) {
  check_depth(depth + 1, limit, what);
  ++depth;
}

void check_depth(int depth, int limit, std::string_view what) {
  if (depth > limit) refuse("{} nest deeper than the limit of {}", what, limit);
}

}  // namespace lanefold::jinja
