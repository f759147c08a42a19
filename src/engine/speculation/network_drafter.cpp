#include "engine/speculation/network_drafter.h"

#include <cmath>
#include <numeric>

namespace lanefold {

/// Each lane has pages of its own. A recurrent network has two slots for it: one for the text, and one for guesses.
Limits drafter_limits(const Limits& target, const Program& drafter, int context) {
  return {.rows = std::max(std::clamp(target.rows, kContextInDoubt, kKeptHiddenRows), target.sequences),
          .sequences = target.sequences,
          .outputs = target.sequences,
          .context = context,
          .pages = target.sequences * divide_up(context, kPageTokens),
          .slots = drafter.states().empty() ? 0 : 2 * target.sequences};
}

NetworkDrafter::NetworkDrafter(std::unique_ptr<Plan> plan, std::shared_ptr<Plan> target,
                               std::optional<HeadWiring> wiring)
    : plan_(std::move(plan)),
      target_(std::move(target)),
      wiring_(wiring),
      limits_(plan_->binding().limits),
      lanes_(limits_.sequences) {}

Status NetworkDrafter::observe(const Batch& batch, std::span<const RequestId> readers) {
  if (!wiring_) return {};
  const int width = target_->binding().program[wiring_->target_output].width;
  // This is a cost of every step, guesses or none, so it takes one transfer unless the step reads a long prompt.
  const auto rows = static_cast<int>(batch.rows.size());
  const bool reads_all = rows <= kKeptHiddenRows;
  std::vector<float> fetched;
  if (reads_all) fetched = TRY(target_->read(wiring_->target_output, rows));
  for (size_t i = 0; i < readers.size(); ++i) {
    const RowRange& range = batch.sequences[i];
    const int count = std::min(range.count, kKeptHiddenRows);
    const int row = range.first + range.count - count;
    if (!reads_all) fetched = TRY(target_->read(wiring_->target_output, count, row));
    const std::span numbers = std::span(fetched).subspan(reads_all ? row * width : 0, count * width);

    Lane& lane = lanes_[lanes_.number_of(readers[i])];
    const int kept = batch.rows[row].position - lane.first_hidden;  // those after them came of wrong guesses
    lane.hidden.resize(kept >= 0 && kept <= std::ssize(lane.hidden) ? kept : 0);
    for (auto next = numbers.begin(); next != numbers.end(); next += width)
      lane.hidden.emplace_back(next, next + width);
    while (lane.hidden.size() > kKeptHiddenRows) lane.hidden.pop_front();
    lane.first_hidden = batch.rows[row].position + count - static_cast<int>(lane.hidden.size());
  }
  return {};
}

/// It goes on from where it had read to if it can, and else starts afresh near the text's end. False if it cannot
/// start.
bool NetworkDrafter::choose_start(Lane& lane, const Draft& draft) const {
  const auto size = static_cast<int>(draft.text.size());
  if (wiring_ && lane.first_hidden + std::ssize(lane.hidden) < size - 1) return false;
  const int earliest = wiring_ ? lane.first_hidden + 1 : 0;
  if (lane.read < earliest || lane.read >= size || size + draft.most - lane.first > limits_.context) {
    const bool has_room = size + draft.most - earliest <= limits_.context;
    lane.first = lane.read = has_room ? earliest : std::max(earliest, size - limits_.context / 2);
  }
  if (draft.in_doubt && size - lane.read > kContextInDoubt) lane.first = lane.read = size - kContextInDoubt;
  return lane.read < size && size + draft.most - lane.first <= limits_.context;
}

Status NetworkDrafter::propose(std::span<Draft> drafts) {
  std::vector<Guesser> guessers;
  for (Draft& draft : drafts) {
    const int lane = lanes_.number_of(draft.request);
    if (draft.most > 0 && choose_start(lanes_[lane], draft)) guessers.push_back({&draft, lane});
  }
  for (;;) {
    Round round;
    for (Guesser& guesser : guessers) {
      const Draft& draft = *guesser.draft;
      if (std::ssize(draft.guesses) == draft.most || std::ssize(round.batch.rows) == limits_.rows) continue;
      draft.guesses.empty() ? add_text(round, guesser) : add_guess(round, guesser);
    }
    if (round.batch.rows.empty()) return {};
    TRY(run(round));
  }
}

void NetworkDrafter::add_text(Round& round, Guesser& guesser) {
  Lane& lane = lanes_[guesser.lane];
  const std::span<const TokenId> unread = guesser.draft->text.subspan(lane.read);
  const std::span<const TokenId> tokens = unread.first(std::min(unread.size(), limits_.rows - round.batch.rows.size()));
  add_rows(round, guesser, {tokens.begin(), tokens.end()}, lane.read, 2 * guesser.lane);
  for (size_t i = 0; i < tokens.size(); ++i, ++lane.read) {
    if (wiring_) std::ranges::copy(lane.hidden[lane.read - 1 - lane.first_hidden], std::back_inserter(round.hidden));
  }
  if (tokens.size() == unread.size()) add_output(round, guesser);
}

void NetworkDrafter::add_guess(Round& round, Guesser& guesser) {
  const std::vector<TokenId>& guesses = guesser.draft->guesses;
  const int slot = 2 * guesser.lane + 1;
  if (limits_.slots > 0 && guesses.size() == 1) round.batch.slot_copies.push_back({slot - 1, slot});
  add_rows(round, guesser, {guesses.back()}, lanes_[guesser.lane].read + static_cast<int>(guesses.size()) - 1, slot);
  std::ranges::copy(guesser.hidden, std::back_inserter(round.hidden));
  add_output(round, guesser);
}

void NetworkDrafter::add_rows(Round& round, const Guesser& guesser, std::vector<TokenId> tokens, int place, int slot) {
  // Two models with one tokenizer may pad their tables differently.
  for (TokenId& token : tokens) token = std::min(token, limits_.vocabulary - 1);
  std::vector<int> pages(limits_.pages / limits_.sequences);
  std::iota(pages.begin(), pages.end(), guesser.lane * static_cast<int>(pages.size()));
  round.batch.add_sequence(tokens, place - lanes_[guesser.lane].first, pages, limits_.slots > 0 ? slot : 0);
}

void NetworkDrafter::add_output(Round& round, Guesser& guesser) {
  Sampling sampling = guesser.draft->sampling;
  sampling.skipped = lanes_[guesser.lane].first;
  round.batch.add_output(static_cast<int>(round.batch.rows.size()) - 1, sampling);
  round.guessers.push_back(&guesser);
}

Status NetworkDrafter::run(const Round& round) {
  if (wiring_) TRY(plan_->write(wiring_->own.input, round.hidden));
  const std::vector<Choice> choices = TRY(plan_->run(round.batch));
  for (size_t i = 0; i < choices.size(); ++i) {
    Guesser& guesser = *round.guessers[i];
    Draft& draft = *guesser.draft;
    draft.guesses.push_back(std::isnan(choices[i].logprob) ? 0 : choices[i].token);
    if (wiring_ && std::ssize(draft.guesses) < draft.most) {
      guesser.hidden = TRY(plan_->read(wiring_->own.output, 1, round.batch.outputs[i].row));
    }
  }
  return {};
}

}  // namespace lanefold
