#include "text/reply/stop_strings.h"

#include <algorithm>

namespace lanefold {

std::string StopStrings::push(char byte) {
  held_ += byte;
  for (const std::string& stop : stops_) {
    if (held_.ends_with(stop) && stop.size() > match_.value_or("").size()) match_ = stop;
  }
  if (match_) {
    held_.resize(held_.size() - match_->size());
    return release();
  }
  std::string_view open = held_;
  const auto begins = [&open](const std::string& stop) { return stop.starts_with(open); };
  while (!open.empty() && std::ranges::none_of(stops_, begins)) open.remove_prefix(1);
  std::string free = held_.substr(0, held_.size() - open.size());
  held_.erase(0, free.size());
  return free;
}

}  // namespace lanefold
