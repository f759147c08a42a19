// Lets a checkpoint's prediction head draft after each token of a text, for test_prediction_heads.py.
//
//   head_driver DEVICE MODEL OUT TOKEN...
//
// From the second token on, it writes the head's logits for its first guess and for its second, as raw f32.

#include <fstream>
#include <numeric>

#include "backends/loader.h"
#include "base/log.h"
#include "engine/workload.h"

namespace lanefold {
namespace {

Status run(std::string_view device, const char* path, const char* out, const std::vector<TokenId>& text) {
  std::vector<std::string> warnings;
  const Workload workload{.context = static_cast<int>(text.size()) + 2, .draft = {DrafterKind::mtp}};
  Blueprint blueprint = TRY(bind_workload(TRY(Model::open(path)), TRY(find_target(device, warnings)), workload));
  const DraftPlan draft = blueprint.draft;
  std::vector<int> pages(blueprint.limits.pages);
  std::iota(pages.begin(), pages.end(), 0);
  const std::shared_ptr<Plan> target = TRY(Plan::load(std::move(blueprint)));
  std::unique_ptr<Plan> owned = TRY(Plan::load(draft.network.value_or(Binding{Program(DType::f16)}), target.get()));
  Plan& head = *owned;
  TRY(head.poison());
  NetworkDrafter drafter(std::move(owned), target, draft.wiring);

  std::ofstream file(out, std::ios::binary);
  for (size_t size = 2; size <= text.size(); ++size) {
    Batch batch;
    batch.add_sequence({&text[size - 2], 1}, static_cast<int>(size) - 2, pages);
    TRY(target->run(batch));
    TRY(drafter.observe(batch, std::array{RequestId{}}));
    for (const int most : {1, 2}) {
      Draft guesses{.text = std::span(text).first(size), .most = most};
      TRY(drafter.propose({&guesses, 1}));
      const std::vector<float> logits = TRY(head.read(head.binding().program.results().logits, 1));
      file.write(reinterpret_cast<const char*>(logits.data()), std::ssize(logits) * std::streamsize{sizeof(float)});
    }
  }
  return file.flush() ? Status() : fail(ErrorKind::system, "cannot write {}", out);
}

}  // namespace
}  // namespace lanefold

int main(int count, char** words) {
  std::vector<lanefold::TokenId> text;
  for (int i = 4; i < count; ++i) text.push_back(std::stoi(words[i]));
  if (text.empty()) return 2;
  const lanefold::Status status = lanefold::run(words[1], words[2], words[3], text);
  if (!status) lanefold::log_error(status.error().message);
  return status ? 0 : 1;
}
