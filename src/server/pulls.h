#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "server/problem.h"

namespace lanefold::server {

struct Pull {
  enum class State { running, done, failed, cancelled };

  std::string id;
  State state = State::running;
  std::string file;
  uint64_t done_bytes = 0;
  std::optional<uint64_t> total_bytes;  // known once the weights begin to arrive
  std::string error;
};

/// Downloads that go on after the requests that began them. Destroying it cancels them.
/// Any number of threads may use it at once.
class Pulls {
 public:
  /// If that model is being pulled already, it gives that pull.
  Outcome<Pull> start(const std::string& model);
  /// Waits for the pull to stop. What has arrived is kept for the next.
  Outcome<Pull> cancel(const std::string& model);
  /// The running ones and the last that have ended, oldest first.
  std::vector<Pull> list() const;

 private:
  struct Download {
    Pull pull;
    std::jthread thread;
  };

  void run(Pull& pull, const std::stop_token& stop);
  Download* find(const std::string& model);

  mutable std::mutex mutex_;
  std::condition_variable ended_;
  std::list<Download> downloads_;
};

}  // namespace lanefold::server
