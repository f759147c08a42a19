#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/generation_flags.h"
#include "server/gate.h"
#include "server/http.h"
#include "server/loading.h"

namespace lanefold {

constexpr int kServedSequences = 8;

/// What `serve` plans for by default.
Workload served_workload();

/// --models-dir, which `list` takes too.
class ModelFolders {
 public:
  void declare(CommandLine& line);
  /// Refuses one that is not there.
  Result<std::vector<std::filesystem::path>> resolve() const;

 private:
  std::optional<std::string> names_;
};

/// The flags of `serve`, which are llama-server's where it has the same, and its LLAMA_ARG_* variables.
class ServerFlags {
 public:
  /// Declares them, parses the line and checks them together.
  Status parse(CommandLine& line);

  /// It finds the device.
  Result<server::ModelSettings> model_settings() const;
  Result<std::optional<std::string>> chat_template() const;
  Result<server::Gate> gate() const;
  server::HttpSettings http_settings() const;

  WeightFlags weights;
  GenerationFlags generation;
  ModelFolders folders;
  std::optional<std::string> alias;
  bool estimate_memory = false;
  int queue_limit = 256;
  int ping_seconds = 10;
  int drain_seconds = 30;

 private:
  void declare_model(CommandLine& line);
  void declare_network(CommandLine& line);
  void declare_borrowed(CommandLine& line);
  Result<std::shared_ptr<const Json>> template_variables() const;

  std::optional<std::string> host_;
  int port_ = 8080;
  int timeout_ = 60;
  int parallel_ = kServedSequences;
  std::optional<int> pool_tokens_;
  bool no_cache_ = false;
  std::optional<std::string> keys_;
  std::optional<std::string> key_file_;
  std::optional<std::string> origins_;
  std::optional<std::string> hosts_;
  std::optional<std::string> template_file_;
  std::optional<std::string> template_variables_;
  std::optional<bool> reasoning_;
  std::optional<std::string> hub_id_;
  std::optional<std::string> gpu_layers_;
  bool always_on_ = false;  // takes the flags that ask for what is always so
  bool ignored_switches_[8] = {};
};

}  // namespace lanefold
