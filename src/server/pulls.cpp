#include "server/pulls.h"

#include <algorithm>

#include "checkpoint/hub/hub.h"

namespace lanefold::server {
namespace {

constexpr int kMostRunningPulls = 4;
constexpr size_t kMostListedPulls = 32;
constexpr size_t kLongestPulledName = 512;

}  // namespace

Outcome<Pull> Pulls::start(const std::string& model) {
  TRY(hub_id_in(model));
  if (model.size() > kLongestPulledName) {
    return fail(ErrorKind::bad_input, "model is longer than the limit of {} bytes", kLongestPulledName);
  }
  const std::scoped_lock lock(mutex_);
  const auto is_running = [](const Download& download) { return download.pull.state == Pull::State::running; };
  if (const Download* earlier = find(model); earlier != nullptr && is_running(*earlier)) return earlier->pull;
  if (std::ranges::count_if(downloads_, is_running) == kMostRunningPulls) {
    return refuse(429, "too_many_pulls",
                  formatted("{} pulls are running; wait for one, or cancel it", kMostRunningPulls));
  }
  downloads_.remove_if([&](const Download& download) { return download.pull.id == model; });
  if (downloads_.size() == kMostListedPulls) downloads_.erase(std::ranges::find_if_not(downloads_, is_running));

  std::list<Download> added(1);  // which joins the list only once its thread has started
  Pull& pull = added.front().pull = {.id = model};
  added.front().thread = std::jthread([this, &pull](const std::stop_token& stop) { run(pull, stop); });
  downloads_.splice(downloads_.end(), added);
  return pull;
}

Outcome<Pull> Pulls::cancel(const std::string& model) {
  std::unique_lock lock(mutex_);
  while (Download* download = find(model)) {
    if (download->pull.state != Pull::State::running) return download->pull;
    download->thread.request_stop();
    ended_.wait(lock);
  }
  return refuse(404, "pull_not_found", formatted("there is no pull of '{:.200}'; see /v1/catalog/pulls", model));
}

std::vector<Pull> Pulls::list() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Pull> pulls;
  for (const Download& download : downloads_) pulls.push_back(download.pull);
  return pulls;
}

void Pulls::run(Pull& pull, const std::stop_token& stop) {
  const auto report = [&](std::string_view file, uint64_t done, uint64_t total) {
    const std::scoped_lock lock(mutex_);
    pull.file = file;
    pull.done_bytes = done;
    pull.total_bytes = total;
  };
  Result<CachedModel> pulled = without_exceptions([&] { return pull_model(pull.id, {report, stop}); });
  const std::scoped_lock lock(mutex_);
  if (pulled) {
    pull.state = Pull::State::done;
  } else if (stop.stop_requested()) {
    pull.state = Pull::State::cancelled;
  } else {
    pull.state = Pull::State::failed;
    pull.error = std::move(pulled.error().message);
  }
  ended_.notify_all();
}

Pulls::Download* Pulls::find(const std::string& model) {
  const auto found = std::ranges::find(downloads_, model, [](const Download& download) { return download.pull.id; });
  return found == downloads_.end() ? nullptr : &*found;
}

}  // namespace lanefold::server
