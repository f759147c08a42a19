#include "cli/commands.h"
#include "cli/estimate.h"
#include "cli/setup.h"

namespace lanefold {

Status inspect_command(CommandLine& line) {
  WeightFlags weights;
  DeviceFlags device;
  Workload workload = kAnyRequest;
  bool json = false;
  weights.declare(line);
  device.declare(line);
  declare_context(line, workload.context);
  line.number("--parallel", workload.sequences, Range{1, kMostSequences}, "Requests at once (default 1)");
  line.flag("--json", json, "Print JSON");
  TRY(line.parse());
  TRY(weights.check(line, true));

  const Target target = TRY(device.resolve());
  const Model model = TRY(weights.open());
  return print_estimate(model, TRY(estimate(model, target, workload)), json);
}

}  // namespace lanefold
