#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace lanefold::jinja {

constexpr size_t kMaxSourceBytes = size_t{1} << 20;
constexpr size_t kMaxNameBytes = 256;
constexpr int kMaxSyntaxDepth = 100;         // brackets and blocks inside each other
constexpr int kMaxExpressionHeight = 300;    // each link of a chain such as a + b + c adds one
constexpr int kMaxEvaluationDepth = 1000;    // statements and expressions under way, through all macro calls
constexpr int kMaxValueDepth = 300;          // a message and the arguments parsed inside it may each nest kMaxJsonDepth
constexpr int64_t kMaxRangeItems = 100'000;  // as in Jinja's sandbox
constexpr size_t kMaxTextBytes = size_t{64} << 20;
constexpr size_t kMaxLiveBytes = size_t{512} << 20;
constexpr size_t kMaxSteps = 30'000'000;
constexpr size_t kBytesPerStep = 64;  // copying or scanning this many takes about as long as evaluating a node

/// Meters the time and memory of all that this thread does with template values while it lives. It is found through
/// the thread, since every string and list would otherwise have to be handed it. It must outlive the values.
class Budget {
 public:
  Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  bool out_of_steps() const { return steps_ > kMaxSteps; }

 private:
  friend class Allocation;
  friend void spend(size_t steps);

  Budget* outer_;
  size_t steps_ = 0;
  size_t live_bytes_ = 0;
};

void spend(size_t steps = 1);
inline void spend_on_bytes(size_t bytes) { spend(1 + bytes / kBytesPerStep); }

/// Memory held against the Budget that was current when this was made, if there was one.
class Allocation {
 public:
  Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  void grow(size_t bytes);

  /// False for a template's constants, which all threads share.
  bool metered() const { return budget_ != nullptr; }

 private:
  Budget* budget_;
  size_t bytes_ = 0;
};

/// Counts one level of recursion for as long as it lives.
class Descent {
 public:
  Descent(int& depth, int limit, std::string_view what);
  Descent(const Descent&) = delete;
  Descent& operator=(const Descent&) = delete;
  ~Descent() { --*depth_; }

 private:
  int* depth_;
};

void check_depth(int depth, int limit, std::string_view what);

}  // namespace lanefold::jinja
