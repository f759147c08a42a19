#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "engine/speculation/drafter.h"
#include "models/model.h"

namespace lanefold {

/// A drafter sees at most this much of a text's end. That bounds its memory, and its time to catch up with a text.
constexpr int kDrafterContext = 4096;
/// One in doubt catches up with at most this much. Or each probe would cost more, the longer it had been put off.
constexpr int kContextInDoubt = 64;
/// A prediction head starts from this many of the target's latest hidden states.
constexpr int kKeptHiddenRows = 512;

/// How a prediction head is fed: with each token, it reads the hidden state from which that token was predicted.
struct HeadWiring {
  ValueId target_output = ValueId::none;
  HiddenValues own;
};

/// The plan that a drafter needs to follow the requests of a target with these limits.
Limits drafter_limits(const Limits& target, const Program& drafter, int context);

/// Guesses with a network of its own, a token at a time: a smaller model, or the target's prediction head. It draws
/// with the request's own noise, so that it agrees with the target at any temperature as far as their logits do.
class NetworkDrafter final : public Drafter {
 public:
  NetworkDrafter(std::unique_ptr<Plan> plan, std::shared_ptr<Plan> target, std::optional<HeadWiring> wiring);

  Status propose(std::span<Draft> drafts) override;
  Status observe(const Batch& batch, std::span<const RequestId> readers) override;

 private:
  /// Places are counted from the start of the text. Guesses are never taken as read, so nothing needs rolling back.
  struct Lane {
    int first = 0;  // the place of the network's position 0
    int read = 0;
    int first_hidden = 0;
    std::deque<std::vector<float>> hidden;  // the target's
  };

  /// One draft in the making.
  struct Guesser {
    Draft* draft;
    int lane;
    std::vector<float> hidden;  // the head's own, from which it predicted the latest guess
  };

  /// One step of the network.
  struct Round {
    Batch batch;
    std::vector<float> hidden;
    std::vector<Guesser*> guessers;  // by output
  };

  bool choose_start(Lane& lane, const Draft& draft) const;
  void add_text(Round& round, Guesser& guesser);
  void add_guess(Round& round, Guesser& guesser);
  void add_rows(Round& round, const Guesser& guesser, std::vector<TokenId> tokens, int place, int slot);
  void add_output(Round& round, Guesser& guesser);
  Status run(const Round& round);

  std::unique_ptr<Plan> plan_;
  std::shared_ptr<Plan> target_;
  std::optional<HeadWiring> wiring_;
  Limits limits_;
  Lanes<Lane> lanes_;
};

}  // namespace lanefold
