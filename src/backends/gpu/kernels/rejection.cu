// Sampling under top-k, top-p and min-p, with one block for each row.

#include <bit>

#include "backends/gpu/kernels/common.h"
#include "ops/sample_math.h"

namespace lanefold::gpu {
namespace {

constexpr int kFilterThreads = 512;

struct FilterShared {
  BlockReducer<kFilterThreads> reducer;
  int listed;
  float least_kept;
};

struct FilterArguments {
  BatchView batch;
  const float* logits;
  int width;
  const TokenId* candidates;
  void* out;
  uint32_t* scratch;
  int scratch_width;
};

template <class T, class Combine>
DEVICE T across_block(T value, Combine combine) {
  return shared_memory<FilterShared>().reducer.reduce(value, combine);
}

/// The k-th greatest of some ordered bits, or 0 if there are fewer. `count_from(bound)` counts this thread's that are
/// at least `bound`.
template <class Count>
DEVICE uint32_t kth_greatest(int k, Count count_from) {
  uint32_t found = 0;
  for (uint32_t bit = 1U << 31; bit != 0; bit >>= 1) {
    if (across_block(count_from(found | bit), Sum()) >= k) found |= bit;
  }
  return found;
}

/// The block's passes over a row, for reject_until_kept.
class RowScan {
 public:
  /// With top-k, lists a superset of the tokens that it keeps, and scans only those from then on.
  DEVICE RowScan(const float* logits, int width, const Sampling& sampling, int position, uint32_t* list)
      : logits_(logits), count_(width), sampling_(sampling), position_(position) {
    uint32_t own_top = 0;
    for_each([&](TokenId, float logit) { own_top = Max()(own_top, ordered_bits(logit)); });
    top_ = from_ordered_bits(across_block(own_top, Max()));
    if (sampling.top_k <= 0 || sampling.top_k > kFilterThreads) return;

    // At least k tokens reach the k-th of the threads' own maxima, and seldom many more.
    int& listed = shared_memory<FilterShared>().listed;
    if (thread_index() == 0) listed = 0;
    const uint32_t floor = kth_greatest(sampling.top_k, [&](uint32_t bound) { return own_top >= bound ? 1 : 0; });
    for_each([&](TokenId token, float logit) {
      if (ordered_bits(logit) >= floor) list[atomic_add(&listed, 1)] = token;
    });
    sync_block();
    list_ = list;
    count_ = listed;
  }

  DEVICE float top() const { return top_; }
  DEVICE float logit(TokenId token) const { return logits_[token]; }

  DEVICE Tally tally_above(uint32_t bound) const {
    Tally own;
    for_each([&](TokenId, float logit) {
      if (ordered_bits(logit) <= bound) return;
      ++own.count;
      own.mass += mass_of(logit, top_);
    });
    return {across_block(own.count, Sum()), across_block(own.mass, Sum())};
  }

  DEVICE TokenId draw_above(uint32_t bound) const {
    uint64_t best = 0;
    for_each([&](TokenId token, float logit) {
      if (ordered_bits(logit) > bound)
        best = Max()(best, rank_of(noisy_score(logit, sampling_, position_, token), token));
    });
    return token_of(across_block(best, Max()));
  }

  DEVICE uint64_t top_k_mass() const {
    if (sampling_.top_k <= 0) return tally_above(0).mass;
    const uint32_t kth = kth_greatest(sampling_.top_k, [&](uint32_t bound) {
      int count = 0;
      for_each([&](TokenId, float logit) { count += ordered_bits(logit) >= bound ? 1 : 0; });
      return count;
    });
    return tally_above(Max()(kth, 1U) - 1).mass;
  }

 private:
  template <class Use>
  DEVICE void for_each(Use use) const {
    const auto token_at = [&](int i) { return list_ != nullptr ? static_cast<TokenId>(list_[i]) : i; };
    for_each_loaded<kFilterThreads, 8>(
        count_, [&](int i) { return logits_[token_at(i)]; }, [&](int i, float logit) { use(token_at(i), logit); });
  }

  const float* logits_;
  const uint32_t* list_ = nullptr;  // in no fixed order, on which nothing here depends
  int count_;
  const Sampling& sampling_;
  int position_;
  float top_ = 0;
};

KERNEL(kFilterThreads) rejection_sample(FilterArguments a) {
  const size_t row = block_x();
  const Output output = a.batch.outputs[row];
  await_inputs();
  TokenId token = a.candidates[row];
  if (filters_anything(output.sampling)) {
    const RowScan scan(a.logits + row * a.width, a.width, output.sampling, a.batch.rows[output.row].position,
                       a.scratch + row * a.scratch_width);
    const Filters filters(output.sampling, scan.top(), output.sampling.top_p < 1 ? scan.top_k_mass() : 0);
    token = reject_until_kept(scan, filters, scan.top(), token);
  }
  if (thread_index() == 0) static_cast<TokenId*>(a.out)[row] = token;
}

/// A bitonic sort of `size` keys, a power of two, with the greatest first.
DEVICE void sort_falling(uint32_t* keys, int size) {
  for (int run = 2; run <= size; run *= 2) {
    for (int gap = run / 2; gap > 0; gap /= 2) {
      sync_block();
      for (int pair = thread_index(); pair < size / 2; pair += kFilterThreads) {
        const int i = 2 * pair - (pair & (gap - 1));
        const uint32_t first = keys[i];
        const uint32_t second = keys[i + gap];
        if ((first < second) != ((i & run) == 0)) continue;
        keys[i] = second;
        keys[i + gap] = first;
      }
    }
  }
  sync_block();
}

/// Walks down the sorted logits to the last that the filters keep.
DEVICE float least_kept(const uint32_t* sorted, int width, const Sampling& sampling) {
  const float top = from_ordered_bits(sorted[0]);
  const uint32_t kth = sorted[(sampling.top_k > 0 ? std::min(sampling.top_k, width) : width) - 1];
  uint64_t top_k_mass = 0;
  for (int i = 0; i < width && sorted[i] >= kth; ++i) top_k_mass += mass_of(from_ordered_bits(sorted[i]), top);

  const Filters filters(sampling, top, top_k_mass);
  Tally above;
  int i = 0;
  for (; i < width && ((i > 0 && sorted[i] == sorted[i - 1]) || filters.keep(from_ordered_bits(sorted[i]), above));
       ++i) {
    ++above.count;
    above.mass += mass_of(from_ordered_bits(sorted[i]), top);
  }
  return from_ordered_bits(sorted[i - 1]);
}

KERNEL(kFilterThreads) sort_filter(FilterArguments a) {
  await_inputs();
  const size_t row = block_x();
  const Sampling sampling = a.batch.outputs[row].sampling;
  const float* logits = a.logits + row * a.width;
  float least = -kInfinity;
  if (filters_anything(sampling)) {
    uint32_t* keys = a.scratch + row * a.scratch_width;
    for (int i = thread_index(); i < a.scratch_width; i += kFilterThreads)
      keys[i] = i < a.width ? ordered_bits(logits[i]) : 0;
    sort_falling(keys, a.scratch_width);
    if (thread_index() == 0) shared_memory<FilterShared>().least_kept = least_kept(keys, a.width, sampling);
    sync_block();
    least = shared_memory<FilterShared>().least_kept;
  }
  for (int i = thread_index(); i < a.width; i += kFilterThreads) {
    static_cast<float*>(a.out)[row * a.width + i] = logits[i] < least ? -kInfinity : logits[i];
  }
}

int scratch_width(const Site& site, ValueId logits) {
  return static_cast<int>(std::bit_ceil<unsigned>(width_of(site, logits)));
}

template <class OpType, void (*kKernel)(FilterArguments)>
struct RowKernel {
  static constexpr std::string_view kName = OpType::kName;

  static size_t scratch_bytes(const OpType& op, const Site& site) {
    return sizeof(uint32_t) * site.bucket.rows * scratch_width(site, *op.operands().reads.begin());
  }

  static void launch(const SortFilter& op, const GpuCall& call) {
    launch(RejectionSample{.logits = op.in, .out = op.out}, call);
  }

  static void launch(const RejectionSample& op, const GpuCall& call) {
    call.stream->launch(
        kKernel, {{call.rows}, kFilterThreads, sizeof(FilterShared)},
        {call.batch, call.address<float>(op.logits), width_of(call, op.logits), call.address<TokenId>(op.candidates),
         call.address(op.out), reinterpret_cast<uint32_t*>(call.scratch), scratch_width(call, op.logits)});
  }
};

}  // namespace

std::vector<Port> rejection_ports() {
  return {gpu_port<RejectionSample, RowKernel<RejectionSample, rejection_sample>>(),
          gpu_port<SortFilter, RowKernel<SortFilter, sort_filter>>()};
}

}  // namespace lanefold::gpu
