#include "cli/commands.h"
#include "cli/draft_flags.h"
#include "cli/estimate.h"
#include "cli/setup.h"

namespace lanefold {

Status inspect_command(CommandLine& line) {
  WeightFlags weights;
  DeviceFlags device;
  DraftFlags draft;
  Workload workload = kAnyRequest;
  bool json = false;
  weights.declare(line);
  device.declare(line);
  draft.declare(line);
  declare_context(line, workload.context);
  line.number("--parallel", workload.sequences, Range{1, kMostSequences}, "Requests at once (default 1)");
  line.flag("--json", json, "Print JSON");
  TRY(line.parse());
  TRY(weights.check(line, true));

  const Target target = TRY(device.resolve());
  const Model model = TRY(weights.open());
  workload.draft = TRY(draft.resolve());
  return print_estimate(model, TRY(estimate(model, target, workload)), json);
}

}  // namespace lanefold
