#include "checkpoint/renaming.h"

#include <utility>

namespace lanefold {
namespace {

const Renaming* find_renaming(std::string_view rest, Renamings own, Renamings common) {
  for (const Renamings renamings : {own, common}) {
    for (const Renaming& renaming : renamings) {
      const size_t end = renaming.from.size();
      if (rest.starts_with(renaming.from) && (rest.size() == end || rest[end] == '.')) return &renaming;
    }
  }
  return nullptr;
}

}  // namespace

std::string renamed(std::string_view name, Renamings own, Renamings common) {
  std::string result;
  for (size_t start = 0; start <= name.size();) {
    const std::string_view rest = name.substr(start);
    const Renaming* known = find_renaming(rest, own, common);
    const std::string_view words = known != nullptr ? known->from : rest.substr(0, rest.find('.'));
    if (start > 0) result += '.';
    result += known != nullptr ? known->to : words;
    start += words.size() + 1;
  }
  return result;
}

Status rename_tensors(StoredWeights& weights, const std::function<std::string(const std::string&)>& rename) {
  for (auto& [name, tensor] : std::exchange(weights.tensors, {})) {
    if (tensor.stored_name.empty()) tensor.stored_name = name;
    const std::string stored_name = tensor.stored_name;
    const auto [place, added] = weights.tensors.try_emplace(rename(name), std::move(tensor));
    if (added) continue;
    return fail(ErrorKind::bad_input, "{} holds both {:.200} and {:.200}, which mean the same; convert it again",
                weights.name, place->second.stored_name, stored_name);
  }
  return {};
}

}  // namespace lanefold
