#pragma once

#include "engine/fake_model.h"

namespace lanefold {

/// Knows what each request will draw, and guesses that, off by what `mistake` gives.
class FakeDrafter : public Drafter {
 public:
  Status propose(std::span<Draft> drafts) override {
    for (Draft& draft : drafts) {
      const std::vector<TokenId>& text = texts.at(draft.request);
      for (size_t place = draft.text.size(); std::ssize(draft.guesses) < draft.most; ++place) {
        draft.guesses.push_back(place < text.size() ? text[place] + mistake() : 0);
      }
    }
    return {};
  }

  void learn(const Request& request, RequestId id, int context) {
    texts[id] = request.prompt;
    for (const Event& event : expected_events(request, id, context) | std::views::drop(request.scored_tokens)) {
      texts[id].push_back(event.token);
    }
  }

  std::map<RequestId, std::vector<TokenId>> texts;
  std::function<int()> mistake = [] { return 0; };
};

}  // namespace lanefold
