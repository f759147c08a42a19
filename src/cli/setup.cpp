#include "cli/setup.h"

#include <cstdlib>
#include <random>

#include "backends/loader.h"
#include "base/log.h"
#include "base/sizes.h"
#include "checkpoint/hub/hub.h"
#include "cli/output.h"

namespace lanefold {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostLayers = 1024;

}  // namespace

void DeviceFlags::declare(CommandLine& line) {
  const auto read_device = [this](const std::string& text) -> Status {
    TRY(parse_device_choice(text));
    device_ = text;
    return {};
  };
  line.option("--device", "DEVICE", read_device, "auto, cpu, cuda[:N], rocm[:N] or metal (default auto)");
  line.environment("--device", "LANEFOLD_DEVICE");
  line.number("-t,--threads", threads_, Range{1, kMostThreads}, "CPU threads (default: the cores that may be used)");
  declare_memory_limit(line, memory_limit_);
}

Result<Target> DeviceFlags::resolve() const {
  std::vector<std::string> warnings;
  Target target = TRY(find_target(device_, warnings, memory_limit_));
  for (const std::string& warning : warnings) log_warning(warning);
  if (const char* names = std::getenv("LANEFOLD_DISABLE")) target.disabled = Disabled(names);
  if (memory_limit_ > target.device.memory_bytes) {
    log_warning(formatted("the memory limit of {} is more than all {} of {}, so a plan that fits it may fail to load",
                          in_binary_units(target.device.memory_limit_bytes),
                          in_binary_units(target.device.memory_bytes), target.device.id));
  }
  if (threads_ && target.device.kind == BackendKind::cpu) {
    target.device.units = *threads_;
  } else if (threads_) {
    log_note(formatted("-t has no effect on {}", target.device.id));
  }
  return target;
}

void WeightFlags::declare(CommandLine& line) {
  line.model(model_, false);
  declare_quantize(line, quantize_);
  line.text("--shape", "NAME", shape_,
            "Instead of MODEL, random weights in the shape of " + joined(shape_names(), ", "));
  line.text(
      "--format", "FORMAT", format_,
      "The shape's weights: bf16, f16, f32, or a format that `kernels` lists, such as q4_k (default: the model's own)");
  line.number("--layers", layers_, Range{1, kMostLayers}, "The shape's layers (default: as in the real model)");
}

Status WeightFlags::check(CommandLine& line, bool required) const {
  if (shape_ && !model_.empty()) return line.misuse("give either MODEL or --shape, not both");
  if (!shape_ && (format_ || layers_)) return line.misuse("--format and --layers apply only to a --shape");
  if (model_.empty() && !quantize_.empty())
    return line.misuse("--quantize applies only to a MODEL; a --shape takes --format");
  if (name().empty() && (required || shape_))
    return line.misuse("MODEL is missing: give a folder, a GGUF file, a hub id or --shape NAME");
  return {};
}

void WeightFlags::fall_back_on(const std::string& model) {
  if (name().empty()) model_ = model;
}

Result<std::optional<std::filesystem::path>> WeightFlags::path() const {
  if (shape_) return std::nullopt;
  return TRY(resolve_model(model_, Need::everything));
}

Result<Model> WeightFlags::open() const { return open(TRY(path())); }

Result<Model> WeightFlags::open(const std::optional<std::filesystem::path>& path) const {
  return path ? Model::open(*path, quantize_) : Model::from_shape(name(), format_.value_or(""), layers_);
}

void declare_memory_limit(CommandLine& line, std::optional<uint64_t>& limit) {
  const auto read_limit = [&limit](const std::string& text) -> Status {
    limit = TRY(parse_size(text));
    return {};
  };
  line.option("--memory-limit", "SIZE", read_limit, "The most device memory to use, such as 8G");
  line.environment("--memory-limit", "LANEFOLD_MEMORY_LIMIT");
}

void declare_quantize(CommandLine& line, std::string& format) {
  const auto read_format = [&format](const std::string& text) -> Status {
    format = TRY(find_quantizable(text)).name;
    return {};
  };
  line.option("--quantize", "FORMAT", read_format,
              "Round 16- and 32-bit matrices to q8_0, q5_1, q5_0, q4_1 or q4_0 while loading");
}

void declare_context(CommandLine& line, std::optional<int>& context) {
  line.number("-c,--ctx-size", context, Range{1, kMostTokens},
              formatted("The context, in tokens (default: the largest that fits, up to {})", kDefaultContext));
}

std::string describe(const Device& device) {
  if (device.kind != BackendKind::cpu) return formatted("{} ({}, {})", device.id, device.name, device.architecture);
  return formatted("{} ({}, {})", device.id, device.name, counted(device.units, "thread"));
}

void report(std::string_view family, const Blueprint& binding) {
  const Device& device = binding.target.device;
  for (const std::string& note : binding.notes) log_note(note);
  log_status(formatted("{} on {}: context of {}, {} of memory out of {}{}", family, describe(device),
                       counted(binding.limits.context, "token"), in_binary_units(binding.memory.total()),
                       in_binary_units(device.memory_limit_bytes),
                       binding.draft.network ? ", drafting with " + binding.draft.choice.name() : ""));
}

Result<Blueprint> bind_and_report(const Model& model, const Target& target, const Workload& workload) {
  Blueprint binding = TRY(bind_workload(model, target, workload));
  report(model.family(), binding);
  return binding;
}

std::vector<TokenId> seeded_tokens(int count, int vocabulary, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % vocabulary);
  return tokens;
}

}  // namespace lanefold
