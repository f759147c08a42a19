#pragma once

// From flags to a device, a model and a binding.

#include <optional>
#include <string>

#include "cli/command_line.h"
#include "engine/workload.h"

namespace lanefold {

constexpr int kMostTokens = 1 << 24;  // in any flag; sums of a few stay within an int
constexpr int kMostSequences = 1024;

/// --device, -t, --memory-limit and LANEFOLD_DISABLE.
class DeviceFlags {
 public:
  void declare(CommandLine& line);
  /// Call it before anything is downloaded or read, so that an absent device is refused at once.
  Result<Target> resolve() const;
  /// Unless a device is named.
  void prefer_cpu() {
    if (device_ == "auto") device_ = "cpu";
  }

 private:
  std::string device_ = "auto";
  std::optional<int> threads_;
  std::optional<uint64_t> memory_limit_;
};

/// MODEL and --quantize, or --shape, --format and --layers, for commands that need no tokenizer.
class WeightFlags {
 public:
  void declare(CommandLine& line);
  /// Call it after parsing. Unless `required`, there may be neither a model nor a shape.
  Status check(CommandLine& line, bool required) const;
  /// The model or the shape; empty if neither is given.
  std::string name() const { return shape_.value_or(model_); }
  /// Makes `model` the MODEL, unless one or a shape is given.
  void fall_back_on(const std::string& model);
  /// Where the model is, downloaded if need be. A shape is nowhere.
  Result<std::optional<std::filesystem::path>> path() const;
  Result<Model> open() const;
  Result<Model> open(const std::optional<std::filesystem::path>& path) const;

 private:
  std::string model_;
  std::optional<std::string> shape_;
  std::optional<std::string> format_;
  std::optional<int> layers_;
  std::string quantize_;
};

void declare_memory_limit(CommandLine& line, std::optional<uint64_t>& limit);
void declare_quantize(CommandLine& line, std::string& format);
void declare_context(CommandLine& line, std::optional<int>& context);

/// "cpu (AMD EPYC 9R45, 2 threads)"
std::string describe(const Device& device);

/// Tells the user of the device, the context, the memory and the binding's notes.
void report(std::string_view family, const Blueprint& binding);
Result<Blueprint> bind_and_report(const Model& model, const Target& target, const Workload& workload);

/// Ids spread over the vocabulary, the same for the same seed on every machine.
std::vector<TokenId> seeded_tokens(int count, int vocabulary, uint32_t seed);

}  // namespace lanefold
