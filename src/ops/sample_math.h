#pragma once

// The arithmetic of sampling. All ports share it, so that a fused sampler and its expansion agree even at a filter's
// edge. Counts and masses are integers, and the best score is a maximum, so the order of a sum never matters.

#include <cmath>
#include <cstdint>

#include "ops/batch_view.h"
#include "ops/noise.h"

namespace lanefold {

LANEFOLD_PORTABLE inline float adjust(float logit, const Adjustment& adjustment) {
  logit += adjustment.bias;
  return (logit > 0 ? logit / adjustment.repetition : logit * adjustment.repetition) - adjustment.penalty;
}

/// The noise -ln(-ln u) lies between -2.82 and 16.64, so it cannot close a wider gap than this between two scores.
constexpr float kNoiseReach = 20;

/// The u of a token's noise.
LANEFOLD_PORTABLE inline float uniform_of(const Sampling& sampling, int position, TokenId token) {
  const auto place = static_cast<uint32_t>(sampling.skipped + position);
  const PhiloxWords counter{{static_cast<uint32_t>(token), place, sampling.choice, 0}};
  return open_unit_interval(philox(counter, sampling.seed).word[0]);
}

/// The likeliest token under this score is a sample from softmax(logit / temperature).
LANEFOLD_PORTABLE inline float noisy_score(float logit, const Sampling& sampling, int position, TokenId token) {
  if (sampling.temperature == 0) return logit;
  return logit / sampling.temperature - logf(-logf(uniform_of(sampling, position, token)));
}

/// An integer that orders as `number` does. Both zeros are one value, and NaN is below everything.
LANEFOLD_PORTABLE inline uint32_t ordered_bits(float number) {
  if (number != number) return 0;
  const auto bits = __builtin_bit_cast(uint32_t, number + 0.0F);
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000;
}

LANEFOLD_PORTABLE inline float from_ordered_bits(uint32_t bits) {
  return __builtin_bit_cast(float, bits >> 31 != 0 ? bits & 0x7fffffff : ~bits);
}

/// The greatest rank has the greatest score, and among equal scores the lowest id.
LANEFOLD_PORTABLE inline uint64_t rank_of(float score, TokenId token) {
  return uint64_t{ordered_bits(score)} << 32 | ~static_cast<uint32_t>(token);
}
LANEFOLD_PORTABLE inline TokenId token_of(uint64_t rank) { return static_cast<TokenId>(~static_cast<uint32_t>(rank)); }

/// A token's probability relative to the likeliest one's, in units of 2^-40. 2^23 of them fit in 64 bits.
LANEFOLD_PORTABLE inline uint64_t mass_of(float logit, float top) {
  const float share = expf(logit - top);
  return share > 0 ? static_cast<uint64_t>(share * 0x1p40F) : 0;
}

/// A set of tokens, measured.
struct Tally {
  uint64_t count = 0;
  uint64_t mass = 0;
};

LANEFOLD_PORTABLE inline bool filters_anything(const Sampling& sampling) {
  return sampling.temperature != 0 && (sampling.top_k > 0 || sampling.top_p < 1 || sampling.min_p > 0);
}

/// The filters for one row. They keep the likeliest token, and with any token all that are at least as likely.
class Filters {
 public:
  /// `top` is the greatest logit, and `top_k_mass` the mass of the tokens that top-k keeps.
  LANEFOLD_PORTABLE Filters(const Sampling& sampling, float top, uint64_t top_k_mass)
      : count_limit_(sampling.top_k > 0 ? static_cast<uint64_t>(sampling.top_k) : UINT64_MAX),
        mass_limit_(sampling.top_p < 1 ? static_cast<uint64_t>(static_cast<double>(top_k_mass) * sampling.top_p)
                                       : UINT64_MAX),
        least_logit_(top + logf(sampling.min_p)) {}

  /// `above` tallies the tokens whose logits are greater than `logit`.
  LANEFOLD_PORTABLE bool keep(float logit, Tally above) const {
    return above.count == 0 || (above.count < count_limit_ && above.mass < mass_limit_ && logit >= least_logit_);
  }

 private:
  uint64_t count_limit_;
  uint64_t mass_limit_;
  float least_logit_;
};

/// The rejection sampler, over any way of scanning a row. Bounds are ordered bits of logits, and `row` gives:
///   logit(token)
///   tally_above(bound)   a Tally of the tokens strictly above the bound
///   draw_above(bound)    the token with the best noisy score among those
/// `candidate` is the draw among all tokens, and `top` the greatest logit.
template <class Scan>
LANEFOLD_PORTABLE TokenId reject_until_kept(Scan& row, const Filters& filters, float top, TokenId candidate) {
  uint32_t kept = ordered_bits(top);  // whatever is at or above this is known to be kept
  for (;;) {
    const float logit = row.logit(candidate);
    uint32_t dropped = ordered_bits(logit);
    if (dropped >= kept || filters.keep(logit, row.tally_above(dropped))) return candidate;
    // Testing the midpoint as well halves the open interval, so there are at most 32 rounds.
    const uint32_t middle = dropped + (kept - dropped) / 2;
    if (filters.keep(from_ordered_bits(middle), row.tally_above(middle))) {
      kept = middle;
    } else {
      dropped = middle;
    }
    candidate = row.draw_above(dropped);
  }
}

}  // namespace lanefold
