// From logits to tokens. Every decision is made by ops/sample_math.h; vectors only rule out tokens that cannot matter.

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>

#include "backends/cpu/kernels/scratch.h"
#include "ops/sample_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/sample.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanefold::HWY_NAMESPACE {
namespace {

constexpr float kNoLogit = -std::numeric_limits<float>::infinity();

/// One output's logits.
class Logits {
 public:
  Logits(const CpuCall& call, ValueId id, int r)
      : logits_(call.row(id, r)),
        size_(call.width(id)),
        sampling_(call.batch.outputs[r].sampling),
        position_(call.batch.rows[call.batch.outputs[r].row].position) {}

  int size() const { return size_; }
  const Sampling& sampling() const { return sampling_; }
  float operator[](TokenId token) const { return logits_[token]; }
  float noisy(TokenId token) const { return noisy_score(logits_[token], sampling_, position_, token); }

  /// A vector of them from `first`, which is -inf past the end.
  HWY_INLINE Floats vector(int first) const {
    if (HWY_LIKELY(first + kLanes <= size_)) return hn::LoadU(kFloats, logits_ + first);
    return hn::LoadNOr(splat(kNoLogit), kFloats, logits_ + first, size_ - first);
  }

  /// NaN is below everything, and ties go to the lower id.
  TokenId likeliest() const {
    Floats tops = splat(kNoLogit);
    for (int first = 0; first < size_; first += kLanes)
      tops = hn::IfThenElse(vector(first) > tops, vector(first), tops);
    const Floats top = hn::MaxOfLanes(kFloats, tops);
    for (int first = 0; first < size_; first += kLanes) {
      const intptr_t lane = hn::FindFirstTrue(kFloats, vector(first) == top);
      if (lane >= 0 && first + lane < size_) return first + static_cast<int>(lane);
    }
    return 0;
  }

  /// The token with the best noisy score among those whose ordered bits are at least `floor`, as `top`'s are.
  TokenId draw(TokenId top, uint32_t floor = 0) const {
    if (sampling_.temperature == 0) return top;
    uint64_t best = rank_of(noisy(top), top);
    for (int first = 0; first < size_; first += kBlock) best = best_in_block(first, floor, best);
    return token_of(best);
  }

  /// The sum of exp(logit - top) over the logits that are not below `least`, good to a few parts in a million.
  double relative_mass(float top, float least = kNoLogit) const {
    double total = 0;
    for (int block = 0; block < size_; block += kBlock) {
      Floats sums = splat(0);
      for (int first = block; first < std::min(block + kBlock, size_); first += kLanes) {
        sums += hn::IfThenZeroElse(vector(first) < splat(least), exponential(vector(first) - splat(top)));
      }
      total += hn::ReduceSum(kFloats, sums);
    }
    return total;
  }

 private:
  /// Tokens. Enough to keep the multipliers busy with noise, and too few for an f32 sum to lose its small terms.
  static constexpr int kBlock = 128;

  /// `uniform_of` for a vector of tokens. Philox runs on the even and the
  /// odd tokens apart, each word in the low half of a 64-bit lane, which is where a widening multiply takes it from.
  HWY_INLINE Floats uniforms_from(TokenId first) const {
    const hn::RebindToUnsigned<FloatTag> words;
    using Words = hn::Vec<decltype(words)>;
    const auto first_words = [&](Words tokens) HWY_ATTR {
      Words word[4] = {tokens, hn::Set(words, sampling_.skipped + position_), hn::Set(words, sampling_.choice),
                       hn::Zero(words)};
      HWY_UNROLL(10)
      for (int round = 0; round < kPhiloxRounds; ++round) {
        const auto product_0 = hn::MulEven(word[0], hn::Set(words, kPhiloxFactor0));
        const auto product_1 = hn::MulEven(word[2], hn::Set(words, kPhiloxFactor1));
        const Words key_0 = hn::Set(words, static_cast<uint32_t>(sampling_.seed) + round * kPhiloxKeyStep0);
        const Words key_1 = hn::Set(words, static_cast<uint32_t>(sampling_.seed >> 32) + round * kPhiloxKeyStep1);
        word[0] = hn::Xor3(hn::BitCast(words, hn::ShiftRight<32>(product_1)), word[1], key_0);
        word[2] = hn::Xor3(hn::BitCast(words, hn::ShiftRight<32>(product_0)), word[3], key_1);
        word[1] = hn::BitCast(words, product_1);
        word[3] = hn::BitCast(words, product_0);
      }
      return word[0];
    };
    const Words bits =
        hn::InterleaveEven(words, first_words(hn::Iota(words, first)), first_words(hn::Iota(words, first + 1)));
    const auto odd_numbers =
        hn::BitCast(hn::RebindToSigned<FloatTag>(), hn::Or(hn::ShiftRight<8>(bits), hn::Set(words, 1)));
    return hn::ConvertTo(kFloats, odd_numbers) * splat(0x1p-24F);
  }

  /// The better of `best` and the ranks of a block's tokens.
  HWY_FLATTEN uint64_t best_in_block(int block, uint32_t floor, uint64_t best) const {
    const int end = std::min(block + kBlock, size_);
    // The margin is far above the rounding errors of a score and of the tests below.
    const float score = from_ordered_bits(best >> 32);
    const Floats to_beat = splat(score - 0.01F - std::fabs(score) * 1e-5F);
    const Floats least = splat(from_ordered_bits(floor));
    const auto noise_needed = [&](int first) HWY_ATTR {
      const Floats logits = vector(first);
      return hn::IfThenElse(logits < least, splat(-kNoLogit), to_beat - logits / splat(sampling_.temperature));
    };
    int first = block;
    while (first < end && hn::AllTrue(kFloats, noise_needed(first) > splat(kNoiseReach))) first += kLanes;
    if (first >= end) return best;

    HWY_ALIGN float uniforms[kBlock];
    for (int i = 0; i < kBlock; i += kLanes) hn::Store(uniforms_from(block + i), kFloats, uniforms + i);
    for (; first < end; first += kLanes) {
      // The noise -ln(-ln u) is at most -ln(1 - u), so this spares nearly every token its two logarithms.
      const Floats complements = splat(1) - hn::Load(kFloats, uniforms + (first - block));
      if (hn::AllTrue(kFloats, complements > exponential(hn::Neg(noise_needed(first))))) continue;
      for (TokenId token = first; token < std::min(first + kLanes, end); ++token) {
        if (ordered_bits(logits_[token]) >= floor) best = std::max(best, rank_of(noisy(token), token));
      }
    }
    return best;
  }

  const float* logits_;
  int size_;
  Sampling sampling_;
  int position_;
};

/// The logits that top-k keeps, with their masses: the scan that `reject_until_kept` asks for.
class Shortlist {
 public:
  Shortlist(const Logits& row, TokenId top, const FilterScratch& scratch)
      : row_(row), top_(top), logits_(scratch.logits), masses_(scratch.masses) {
    const Sampling& sampling = row.sampling();
    const bool weighs = sampling.top_p < 1;
    // Top-p needs the mass of what min-p drops. Without it, those tokens can be left out at once.
    if (!weighs) floor_ = ordered_bits(std::min(row[top], row[top] + logf(sampling.min_p)));
    collect(sampling.top_k > 0 ? std::min(sampling.top_k, row.size()) : row.size());
    for (size_t i = 0; i < size_; ++i) masses_[i] = weighs ? mass_of(from_ordered_bits(logits_[i]), row[top]) : 0;
  }

  /// The draw among these, given the draw among all tokens.
  TokenId narrow(TokenId candidate) const {
    return ordered_bits(row_[candidate]) >= floor_ ? candidate : row_.draw(top_, floor_);
  }
  uint64_t mass() const { return std::accumulate(masses_, masses_ + size_, uint64_t{0}); }

  float logit(TokenId token) const { return row_[token]; }
  TokenId draw_above(uint32_t bound) const { return row_.draw(top_, bound + 1); }
  Tally tally_above(uint32_t bound) const {
    Tally tally;
    for (size_t i = 0; i < size_; ++i) {
      const uint64_t above = logits_[i] > bound ? 1 : 0;  // as a factor, since a branch would be mispredicted
      tally.count += above;
      tally.mass += masses_[i] * above;
    }
    return tally;
  }

 private:
  /// Raises the floor each time that the list has doubled, so most vectors hold nothing above it.
  void collect(size_t most) {
    size_t room = 2 * most;
    for (int first = 0; first < row_.size(); first += kLanes) {
      if (hn::AllTrue(kFloats, row_.vector(first) < splat(from_ordered_bits(floor_)))) continue;
      for (TokenId token = first; token < std::min(first + kLanes, row_.size()); ++token) {
        logits_[size_] = ordered_bits(row_[token]);
        size_ += logits_[size_] >= floor_ ? 1 : 0;
      }
      if (size_ < room) continue;
      keep_greatest(most);
      room = 2 * size_;
    }
    if (size_ > most) keep_greatest(most);
  }

  /// Ties with the last one stay.
  void keep_greatest(size_t count) {
    std::nth_element(logits_, logits_ + count - 1, logits_ + size_, std::greater());
    floor_ = logits_[count - 1];
    size_ = std::remove_if(logits_ + count, logits_ + size_, [&](uint32_t bits) { return bits < floor_; }) - logits_;
  }

  const Logits& row_;
  TokenId top_;
  uint32_t* logits_;
  uint64_t* masses_;
  size_t size_ = 0;
  uint32_t floor_ = 0;
};

/// Top-p with no top-k needs every token's exact mass, except for a logit that is well inside it, as most draws are.
bool clearly_kept(const Logits& row, float logit, float top) {
  if (row.sampling().top_k > 0 || row.sampling().top_p >= 1) return false;
  const double total = row.relative_mass(top);
  if (std::isnan(total)) return false;
  const auto unit = static_cast<double>(mass_of(top, top));
  const auto least_total = static_cast<uint64_t>(0.999 * unit * total);
  const auto most_above = static_cast<uint64_t>(1.001 * unit * row.relative_mass(top, logit));
  return Filters(row.sampling(), top, least_total).keep(logit, {.count = 1, .mass = most_above});
}

TokenId reject(const Logits& row, TokenId candidate, const FilterScratch& scratch) {
  if (!filters_anything(row.sampling())) return candidate;
  const TokenId top = row.likeliest();
  if (candidate == top || clearly_kept(row, row[candidate], row[top])) return candidate;
  Shortlist shortlist(row, top, scratch);
  return reject_until_kept(shortlist, Filters(row.sampling(), row[top], shortlist.mass()), row[top],
                           shortlist.narrow(candidate));
}

/// The ordered bits of the least logit that the filters keep.
uint32_t least_kept(const Logits& row, const FilterScratch& scratch) {
  if (!filters_anything(row.sampling())) return 0;
  const std::span<uint32_t> sorted(scratch.logits, row.size());
  for (TokenId token = 0; token < row.size(); ++token) sorted[token] = ordered_bits(row[token]);
  std::ranges::sort(sorted, std::greater());
  const float top = from_ordered_bits(sorted.front());
  const int top_k = row.sampling().top_k;
  const uint32_t kth = top_k > 0 ? sorted[std::min(top_k, row.size()) - 1] : 0;
  uint64_t top_k_mass = 0;
  for (const uint32_t bits : sorted) top_k_mass += bits >= kth ? mass_of(from_ordered_bits(bits), top) : 0;

  const Filters filters(row.sampling(), top, top_k_mass);
  uint32_t least = sorted.front();
  Tally above;
  for (const uint32_t bits : sorted) {
    if (bits != least && !filters.keep(from_ordered_bits(bits), above)) break;
    least = bits;
    above = {above.count + 1, above.mass + mass_of(from_ordered_bits(bits), top)};
  }
  return least;
}

/// Calls `visit(r, logits)`. Row r goes to thread r at first, as FilterScratch expects.
template <class Visit>
void for_each_output(const CpuCall& call, ValueId logits, const Visit& visit) {
  for (int r = call.thread; r < call.rows; r += call.team.size()) visit(r, Logits(call, logits, r));
}

}  // namespace

void launch(const AdjustLogits& op, const CpuCall& call) {
  for_each_output(call, op.in, [&](int r, const Logits& row) HWY_ATTR {
    float* out = call.row(op.out, r);
    std::copy_n(call.row(op.in, r), row.size(), out);
    const Output& output = call.batch.outputs[r];
    for (int i = 0; i < output.adjustment_count; ++i) {
      const Adjustment& adjustment = call.batch.adjustments[output.first_adjustment + i];
      out[adjustment.token] = adjust(row[adjustment.token], adjustment);
    }
    if (output.first_mask_word < 0) return;
    for (TokenId token = 0; token < row.size(); ++token) {
      if (!call.batch.allows(output, token)) out[token] = -INFINITY;
    }
  });
}

void launch(const AddGumbelNoise& op, const CpuCall& call) {
  for_each_output(call, op.in, [&](int r, const Logits& row) HWY_ATTR {
    float* out = call.row(op.out, r);
    for (TokenId token = 0; token < row.size(); ++token) out[token] = row.noisy(token);
  });
}

void launch(const Argmax& op, const CpuCall& call) {
  for_each_output(call, op.in,
                  [&](int r, const Logits& row) HWY_ATTR { *call.row<TokenId>(op.out, r) = row.likeliest(); });
}

void launch(const SortFilter& op, const CpuCall& call) {
  const auto scratch = scratch_of<FilterScratch>(op, call);
  for_each_output(call, op.in, [&](int r, const Logits& row) HWY_ATTR {
    const uint32_t least = least_kept(row, scratch);
    float* out = call.row(op.out, r);
    for (TokenId token = 0; token < row.size(); ++token) {
      out[token] = ordered_bits(row[token]) >= least ? row[token] : kNoLogit;
    }
  });
}

void launch(const GumbelMaxSample& op, const CpuCall& call) {
  for_each_output(call, op.in, [&](int r, const Logits& row) HWY_ATTR {
    *call.row<TokenId>(op.out, r) = row.draw(row.likeliest());
  });
}

void launch(const RejectionSample& op, const CpuCall& call) {
  const auto scratch = scratch_of<FilterScratch>(op, call);
  for_each_output(call, op.logits, [&](int r, const Logits& row) HWY_ATTR {
    *call.row<TokenId>(op.out, r) = reject(row, *call.row<TokenId>(op.candidates, r), scratch);
  });
}

void launch(const TokenLogprob& op, const CpuCall& call) {
  for_each_output(call, op.logits, [&](int r, const Logits& row) HWY_ATTR {
    const TokenId scored = call.batch.outputs[r].scored;
    const float logit = row[scored >= 0 ? scored : *call.row<TokenId>(op.tokens, r)];
    const float top = row[row.likeliest()];
    *call.row(op.out, r) = static_cast<float>(double{logit} - top - std::log(row.relative_mass(top)));
  });
}

}  // namespace lanefold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
