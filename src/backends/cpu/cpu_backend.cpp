#include "backends/cpu/cpu_backend.h"

#include <sys/mman.h>

#include <cstdlib>

#include "backends/cpu/call.h"
#include "backends/cpu/code_panels.h"
#include "backends/cpu/instruction_set.h"
#include "backends/cpu/panels.h"
#include "backends/cpu/ports.h"
#include "base/sizes.h"
#include "base/stopwatch.h"
#include "hardware/cpu.h"
#include "hardware/system_files.h"
#include "plan/arena.h"

namespace lanefold {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;

class CpuBackend final : public Backend {
 public:
  CpuBackend(std::unique_ptr<Team> team, InstructionSet instructions)
      : team_(std::move(team)), instructions_(instructions) {}

  /// Nothing is written here, so a page becomes resident only when a step first uses it.
  Result<std::byte*> allocate(size_t bytes) override {
    const bool huge = bytes >= kHugePageBytes;
    void* start = nullptr;
    if (posix_memalign(&start, huge ? kHugePageBytes : kAlignment, bytes) != 0) {
      return fail(ErrorKind::out_of_memory, "the system refuses {} of memory; use a shorter context or a smaller model",
                  in_binary_units(bytes));
    }
    if (huge) madvise(start, bytes, MADV_HUGEPAGE);
    return blocks_.emplace_back(static_cast<std::byte*>(start)).get();
  }

  Status upload(std::span<const std::byte> from, std::byte* to) override {
    std::ranges::copy(from, to);
    return {};
  }

  Status download(const std::byte* from, std::span<std::byte> to) override {
    std::copy_n(from, to.size(), to.begin());
    return {};
  }

  void copy(std::span<const std::byte> from, std::byte* to) override { std::ranges::copy(from, to); }

  Status run(const Step& step) override {
    if (step.stage_seconds != nullptr) step.stage_seconds->reserve(step.trunk.stages.size() + step.head.stages.size());
    team_->run([&](int thread) noexcept {
      Stopwatch watch;
      for (const Pass* pass : {&step.trunk, &step.head}) {
        CpuCall call{pass->call, *team_, thread, instructions_, step.batch.outputs};
        for (const Stage& stage : pass->stages) {
          call.spared_columns = stage.spared_columns;
          stage.port->launch(stage.op, call);
          team_->barrier();
          if (thread == 0 && step.stage_seconds != nullptr)
            step.stage_seconds->push_back(std::exchange(watch, {}).seconds());
        }
      }
    });
    return {};
  }

  Status finish() override { return {}; }

  Team& team() { return *team_; }
  const InstructionSet& instructions() const { return instructions_; }

 private:
  struct Free {
    void operator()(std::byte* block) const { std::free(block); }
  };

  std::vector<std::unique_ptr<std::byte, Free>> blocks_;
  std::unique_ptr<Team> team_;
  InstructionSet instructions_;
};

/// It reads LANEFOLD_DISABLE so that the device's architecture is the one that will run.
Result<std::vector<Device>> probe() {
  Device device = TRY(describe_cpu(gather_cpu_facts(system_root(), CgroupLimits::threads)));
  const char* disabled = std::getenv("LANEFOLD_DISABLE");
  device.architecture = choose_instruction_set(Disabled(disabled != nullptr ? disabled : "")).name;
  return std::vector{std::move(device)};
}

Result<std::unique_ptr<Backend>> open(const Device& device, const Disabled& disabled) {
  std::unique_ptr<Team> team = TRY(Team::start(device.units));
  return std::make_unique<CpuBackend>(std::move(team), choose_instruction_set(disabled, device.architecture));
}

}  // namespace

constexpr Layout kPanelLayout{
    .name = "panels",
    .stored_type = [](const Weight& weight, DType /*operand_type*/) { return weight.type(); },
    .bytes = bytes_in_panels,
    .pack =
        [](Backend& backend, const Weight& weight, DType type, std::byte* to) {
          auto& cpu = static_cast<CpuBackend&>(backend);
          return pack_panels(cpu.team(), cpu.instructions(), weight, type, to);
        },
};

constexpr Layout kCodePanelLayout{
    .name = "code panels",
    .stored_type = [](const Weight& /*weight*/, DType /*operand_type*/) { return DType::f32; },
    .bytes = bytes_in_code_panels,
    .pack = [](Backend& backend, const Weight& weight, DType /*type*/,
               std::byte* to) { return pack_code_panels(static_cast<CpuBackend&>(backend).team(), weight, to); },
    .keeps_codes = true,
};

const BackendTable& cpu_backend() {
  static const BackendTable table{.kind = BackendKind::cpu,
                                  .ports = cpu_ports(),
                                  .features = kCpuFeatures,
                                  .spares_rows = true,
                                  .probe = probe,
                                  .workspace_bytes = [](const Limits&) { return size_t{0}; },
                                  .open = open};
  return table;
}

}  // namespace lanefold
