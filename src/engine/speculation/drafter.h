#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "engine/request.h"

namespace lanefold {

/// The most rows of one stream in a step: its unread tokens, and the guesses after them.
constexpr int kMostBlockRows = 8;

/// A stream that could have guesses verified in the next step.
struct Draft {
  RequestId request{};
  std::span<const TokenId> text;  // from one step to the next it only grows
  Sampling sampling;
  int most = 0;
  std::vector<TokenId> guesses;
  bool in_doubt = false;  // guessing has not paid of late, so catching up with a long text is not worth it
};

/// Guesses what the target will draw next. Whatever it guesses, no reply changes.
class Drafter {
 public:
  virtual ~Drafter() = default;

  /// Gives each draft up to `most` guesses, one by one or as a block.
  virtual Status propose(std::span<Draft> drafts) = 0;
  /// Follows each of the target's steps, for a drafter that reads its layers. `readers` own the batch's sequences.
  virtual Status observe(const Batch& /*batch*/, std::span<const RequestId> /*readers*/) { return {}; }
};

/// What a drafter remembers of each of the latest requests. A new one takes the place of that unseen for longest.
template <class Lane>
class Lanes {
 public:
  explicit Lanes(int count) : places_(count) {}

  int number_of(RequestId request) {
    auto place = std::ranges::find_if(places_, [&](const Place& at) { return at.seen > 0 && at.request == request; });
    if (place == places_.end()) {
      place = std::ranges::min_element(places_, {}, &Place::seen);
      *place = {request};
    }
    place->seen = ++visits_;
    return static_cast<int>(place - places_.begin());
  }
  Lane& operator[](int number) { return places_[number].lane; }

 private:
  struct Place {
    RequestId request{};
    uint64_t seen = 0;
    Lane lane;
  };

  std::vector<Place> places_;
  uint64_t visits_ = 0;
};

}  // namespace lanefold
