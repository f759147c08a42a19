#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace lanefold::hub {

/// One file's download on stderr: a bar on a terminal, and otherwise a plain line now and then.
class Progress {
 public:
  Progress(std::string_view name, uint64_t done, uint64_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(uint64_t done);

 private:
  using Clock = std::chrono::steady_clock;

  void show(bool last);

  std::string name_;
  uint64_t first_;  // bytes that an earlier run brought, which do not count towards the speed
  uint64_t done_;
  uint64_t total_;
  size_t columns_;  // of the terminal; 0 without one
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
};

}  // namespace lanefold::hub
