#include "checkpoint/hub/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/sizes.h"

namespace lanefold::hub {
namespace {

constexpr std::chrono::milliseconds kBarInterval{100};
constexpr std::chrono::milliseconds kLineInterval{10'000};
constexpr size_t kBarCells = 16;

size_t terminal_columns() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col == 0 ? 80 : size.ws_col;
}

}  // namespace

Progress::Progress(std::string_view name, uint64_t done, uint64_t total)
    : name_(name), first_(done), done_(done), total_(total), columns_(terminal_columns()) {
  if (columns_ > 0) show(false);
}

Progress::~Progress() { show(true); }

void Progress::update(uint64_t done) {
  done_ = done;
  first_ = std::min(first_, done);
  if (Clock::now() - shown_ >= (columns_ > 0 ? kBarInterval : kLineInterval)) show(false);
}

void Progress::show(bool last) {
  shown_ = Clock::now();
  const double seconds = std::max(std::chrono::duration<double>(shown_ - started_).count(), 1e-3);
  const std::string speed = in_binary_units(static_cast<uint64_t>(static_cast<double>(done_ - first_) / seconds));
  const uint64_t percent = total_ == 0 ? 100 : done_ * 100 / total_;
  const std::string size = in_binary_units(total_);
  if (columns_ == 0) {
    std::fputs(formatted("{}: {}% of {}, {}/s\n", name_, percent, size, speed).c_str(), stderr);
    return;
  }
  const std::string bar(percent * kBarCells / 100, '#');
  const std::string line =
      formatted("[{:.<{}}] {:3}% of {:>10} {:>11}/s  {}", bar, kBarCells, percent, size, speed, name_);
  // A line that wraps could not be drawn over.
  std::fputs(formatted("\r{:.{}}{}", line, columns_ - 1, last ? "\n" : "").c_str(), stderr);
}

}  // namespace lanefold::hub
