#pragma once

// Which of the reported devices a run takes.

#include <span>
#include <string>
#include <vector>

#include "hardware/report.h"

namespace lanefold {

/// The usable GPU that `auto` takes: a card before an integrated one, and then the one with the most memory to give.
/// If there is none it gives null for the CPU, unless a GPU lacks only code from this build, which is an error.
/// Adds a warning for each GPU that would have been better and cannot be used.
Result<const Device*> best_gpu(std::span<const Device> gpus, std::vector<std::string>& warnings);

/// That device of a back end's report, or the reason why it cannot be used. It never gives another.
Result<Device> named_device(std::span<const Device> report, const RuntimeFacts& runtime, int index);

}  // namespace lanefold
