#include "cli/server_flags.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/file.h"
#include "base/log.h"

namespace lanefold {
namespace {

constexpr int kMostQueued = 4096;
constexpr int kMostSeconds = 86400;
constexpr int kSpareConnections = 256;  // for those that are idle, or ask for a status
constexpr size_t kMostFlagFileBytes = size_t{1} << 20;

/// llama-server's name for an option, with the short spelling and the variable if it has them.
struct Borrowed {
  const char* name;
  const char* spelling;
  const char* variable;
};

constexpr auto kShared = std::to_array<Borrowed>({
    {"--host", nullptr, "LLAMA_ARG_HOST"},
    {"--port", nullptr, "LLAMA_ARG_PORT"},
    {"--alias", nullptr, "LLAMA_ARG_ALIAS"},
    {"--api-key", nullptr, "LLAMA_API_KEY"},
    {"--api-key-file", nullptr, "LLAMA_ARG_API_KEY_FILE"},
    {"--timeout", "-to", "LLAMA_ARG_TIMEOUT"},
    {"--ctx-size", nullptr, "LLAMA_ARG_CTX_SIZE"},
    {"--parallel", "-np", "LLAMA_ARG_N_PARALLEL"},
    {"--threads", nullptr, "LLAMA_ARG_THREADS"},
    {"--n-predict", "--predict", "LLAMA_ARG_N_PREDICT"},
    {"--top-k", nullptr, "LLAMA_ARG_TOP_K"},
    {"--models-dir", nullptr, "LLAMA_ARG_MODELS_DIR"},
    {"--hf-repo", "-hf", "LLAMA_ARG_HF_REPO"},
    {"--n-gpu-layers", "-ngl", "LLAMA_ARG_N_GPU_LAYERS"},
    {"--chat-template-file", nullptr, "LLAMA_ARG_CHAT_TEMPLATE_FILE"},
    {"--chat-template-kwargs", nullptr, "LLAMA_ARG_CHAT_TEMPLATE_KWARGS"},
    {"--reasoning", "-rea", "LLAMA_ARG_REASONING"},
    {"--jinja", nullptr, "LLAMA_ARG_JINJA"},
    {"--metrics", nullptr, "LLAMA_ARG_ENDPOINT_METRICS"},
    {"--slots", nullptr, "LLAMA_ARG_ENDPOINT_SLOTS"},
    {"--cont-batching", "-cb", "LLAMA_ARG_CONT_BATCHING"},
    {"--kv-unified", "-kvu", "LLAMA_ARG_KV_UNIFIED"},
});

/// These tune what lanefold decides for itself. They are taken, so that a script keeps working, and reported.
constexpr auto kIgnoredOptions = std::to_array<Borrowed>({
    {"--batch-size", "-b"},
    {"--ubatch-size", "-ub"},
    {"--threads-batch", "-tb"},
    {"--threads-http"},
    {"--flash-attn", "-fa"},
    {"--cache-type-k", "-ctk"},
    {"--cache-type-v", "-ctv"},
    {"--cache-reuse"},
    {"--cache-ram", "-cram"},
});
constexpr std::array kIgnoredSwitches{"--no-mmap", "--mlock", "--no-warmup", "--no-context-shift", "--swa-full"};

/// The pieces between the separators, without the blank space around them. None is empty.
std::vector<std::string> pieces_of(const std::string& text, char separator) {
  std::vector<std::string> pieces;
  std::istringstream stream(text);
  for (std::string piece; std::getline(stream >> std::ws, piece, separator);) {
    piece.erase(piece.find_last_not_of(" \t\r") + 1);
    if (!piece.empty()) pieces.push_back(piece);
  }
  return pieces;
}

void report_other_variables() {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view setting = *entry;
    const std::string_view name = setting.substr(0, setting.find('='));
    const auto is_it = [&](const Borrowed& option) { return name == option.variable; };
    if (name.starts_with("LLAMA_ARG_") && name != "LLAMA_ARG_MODEL" && std::ranges::none_of(kShared, is_it)) {
      log_warning(formatted("{} has no effect", name));
    }
  }
}

}  // namespace

Workload served_workload() {
  Workload workload = kAnyRequest;
  workload.sequences = kServedSequences;
  workload.shares_pool = true;
  workload.draft.kind = DrafterKind::automatic;
  return workload;
}

void ModelFolders::declare(CommandLine& line) {
  line.text("--models-dir", "FOLDERS", names_, "Where to find models beside the hub cache, separated by colons");
}

Result<std::vector<std::filesystem::path>> ModelFolders::resolve() const {
  std::vector<std::filesystem::path> folders;
  for (const std::string& name : pieces_of(names_.value_or(""), ':')) {
    std::error_code error;
    std::filesystem::path folder = std::filesystem::canonical(name, error);
    if (error || !std::filesystem::is_directory(folder, error)) {
      return fail(ErrorKind::not_found, "--models-dir {} is not a folder that can be read; check its path", name);
    }
    if (std::ranges::count(folders, folder) == 0) folders.push_back(std::move(folder));
  }
  return folders;
}

void ServerFlags::declare_model(CommandLine& line) {
  weights.declare(line);
  folders.declare(line);
  line.text("-a,--alias", "NAME", alias, "The model's name in the API (default: its hub id, or its file's name)");
  generation.declare_settings(line);
  line.number("--parallel", parallel_, Range{1, kMostSequences}, formatted("Requests at once (default {})", parallel_));
  line.number("--kv-tokens", pool_tokens_, Range{kPageTokens, 1 << 30},
              "The KV cache that they share (default: a context for each, within half of the spare memory)");
  line.flag("--no-cache-prompt", no_cache_, "Reuse nothing of earlier requests");
  line.text("--chat-template-file", "FILE", template_file_, "A Jinja template to use instead of the model's");
  line.text("--chat-template-kwargs", "JSON", template_variables_, "An object of variables for the template");
  const auto read_reasoning = [this](const std::string& word) -> Status {
    if (word == "on" || word == "off") reasoning_ = word == "on";
    return reasoning_ || word == "auto" ? Status() : fail(ErrorKind::bad_input, "'{}' is not on, off or auto", word);
  };
  line.option("--reasoning", "WORD", read_reasoning, "Whether models think by default: on, off or auto");
  line.flag("--estimate-memory", estimate_memory, "Print the memory plan and leave; it fails if the plan does not fit");
}

void ServerFlags::declare_network(CommandLine& line) {
  line.text("--host", "ADDRESS", host_, "Where to listen (default 127.0.0.1)");
  line.number("--port", port_, Range{0, 65535}, "0 takes any that is free (default 8080)");
  line.text("--api-key", "KEYS", keys_, "Ask requests for one of these keys, separated by commas");
  line.text("--api-key-file", "FILE", key_file_, "Likewise, from a file with one on each line");
  line.text("--cors-origins", "ORIGINS", origins_, "Other sites whose pages may call, separated by commas; * for all");
  line.text("--allowed-hosts", "NAMES", hosts_, "Other names that the server is reached by; * for all");
  line.number("--max-queue", queue_limit, Range{0, kMostQueued},
              formatted("Requests that may wait; more get a 429 (default {})", queue_limit));
  line.number("--timeout", timeout_, Range{1, kMostSeconds},
              formatted("Seconds to wait for a client that has stopped sending or reading (default {})", timeout_));
  line.number("--sse-ping-interval", ping_seconds, Range{1, kMostSeconds},
              formatted("Seconds between keep-alives on a silent stream (default {})", ping_seconds));
  line.number("--drain-timeout", drain_seconds, Range{0, kMostSeconds},
              formatted("Seconds that requests get to finish after SIGTERM (default {})", drain_seconds));
}

void ServerFlags::declare_borrowed(CommandLine& line) {
  line.text("--hf-repo", "ID", hub_id_, "");
  line.text("--n-gpu-layers,--gpu-layers", "N", gpu_layers_, "");
  for (const char* name : {"--jinja", "--metrics", "--slots", "--cont-batching", "--kv-unified", "--cache-prompt"}) {
    line.flag(name, always_on_, "");
  }
  for (size_t i = 0; i < kIgnoredSwitches.size(); ++i) line.flag(kIgnoredSwitches[i], ignored_switches_[i], "");
  for (const Borrowed& option : kIgnoredOptions) {
    const auto report_it = [name = option.name](const std::string& /*value*/) {
      log_warning(formatted("{} has no effect", name));
      return Status();
    };
    line.option(option.name, "", report_it, "");
    if (option.spelling != nullptr) line.spelling(option.spelling, option.name);
  }
  for (const Borrowed& option : kShared) {
    if (option.spelling != nullptr) line.spelling(option.spelling, option.name);
    line.environment(option.name, option.variable);
  }
  line.automatic("--ctx-size", "0");
  for (const char* name : {"--parallel", "--threads", "--seed"}) line.automatic(name, "-1");
}

Status ServerFlags::parse(CommandLine& line) {
  declare_model(line);
  declare_network(line);
  declare_borrowed(line);
  TRY(line.parse());
  if (hub_id_ && !weights.name().empty()) return line.misuse("give either MODEL or --hf-repo, not both");
  if (hub_id_) weights.fall_back_on(*hub_id_);
  if (const char* model = std::getenv("LLAMA_ARG_MODEL")) weights.fall_back_on(model);
  TRY(weights.check(line, estimate_memory));
  if (weights.name().empty() && (alias || template_file_))
    return line.misuse("--alias and --chat-template-file apply only to a MODEL");
  if (generation.json && !estimate_memory) return line.misuse("--json applies only to --estimate-memory");

  report_other_variables();
  for (size_t i = 0; i < kIgnoredSwitches.size(); ++i) {
    if (ignored_switches_[i]) log_warning(formatted("{} has no effect", kIgnoredSwitches[i]));
  }
  if (gpu_layers_ == "0") {
    generation.device.prefer_cpu();
  } else if (gpu_layers_) {
    log_warning("--n-gpu-layers has no effect unless it is 0, since all layers run on one device");
  }
  return {};
}

Result<std::shared_ptr<const Json>> ServerFlags::template_variables() const {
  Result<Json> variables = parse_json(template_variables_.value_or("{}"));
  if (!variables) return within("--chat-template-kwargs", variables.error());
  if (!variables->is_object()) return fail(ErrorKind::bad_input, "--chat-template-kwargs must be a JSON object");
  if (reasoning_) variables->update(server::thinking_variables(*reasoning_));
  return std::make_shared<Json>(*std::move(variables));
}

Result<server::ModelSettings> ServerFlags::model_settings() const {
  server::ModelSettings settings{.workload = served_workload(), .template_variables = TRY(template_variables())};
  settings.target = TRY(generation.device.resolve());
  settings.workload.draft = TRY(generation.draft.resolve());
  const DrafterKind drafter = settings.workload.draft.kind;
  if (weights.name().empty() && (drafter == DrafterKind::mtp || drafter == DrafterKind::model)) {
    return fail(ErrorKind::bad_input, "--draft {} can suit only one model; give that MODEL, or use --draft auto",
                settings.workload.draft.name());
  }
  settings.workload.context = generation.context;
  settings.workload.sequences = parallel_;
  settings.workload.keeps_prefix = !no_cache_;
  settings.workload.pool_tokens = pool_tokens_;
  settings.defaults = [flags = generation, caches = !no_cache_](const GenerationConfig& config) {
    server::Defaults defaults{.settings = flags.request(config, Mode::chat),
                              .temperature_to_sample = flags.temperature.value_or(config.temperature.value_or(1)),
                              .has_seed = flags.seed.has_value(),
                              .ignores_eos = flags.ignore_eos};
    defaults.settings.stop_tokens = config.eos_tokens;
    defaults.settings.keep_prefix = caches;
    return defaults;
  };
  return settings;
}

Result<std::optional<std::string>> ServerFlags::chat_template() const {
  if (!template_file_) return std::nullopt;
  return TRY(read_text_file(*template_file_, kMostFlagFileBytes));
}

Result<server::Gate> ServerFlags::gate() const {
  server::Gate gate{.keys = pieces_of(keys_.value_or(""), ','),
                    .origins = pieces_of(origins_.value_or(""), ','),
                    .hosts = pieces_of(hosts_.value_or(""), ','),
                    .on_loopback = server::is_loopback(http_settings().host)};
  if (key_file_) {
    std::ranges::copy(pieces_of(TRY(read_text_file(*key_file_, kMostFlagFileBytes)), '\n'),
                      std::back_inserter(gate.keys));
  }
  // An unset variable in a script must not open the server.
  if (gate.keys.empty() && (keys_ || key_file_ || std::getenv("LLAMA_API_KEY") != nullptr)) {
    return fail(ErrorKind::bad_input, "{} holds no key; give one, or leave it out",
                key_file_.value_or("--api-key or LLAMA_API_KEY"));
  }
  return gate;
}

server::HttpSettings ServerFlags::http_settings() const {
  return {.host = host_.value_or("127.0.0.1"),
          .port = port_,
          .connections = parallel_ + queue_limit + kSpareConnections,
          .patience = std::chrono::seconds(timeout_)};
}

}  // namespace lanefold
