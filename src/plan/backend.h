#pragma once

#include <memory>
#include <span>
#include <vector>

#include "ops/batch.h"
#include "plan/port.h"

namespace lanefold {

/// The largest step that a plan must run, and the size of its page pool.
struct Limits {
  int rows = 1;
  int sequences = 1;
  int outputs = 1;
  int context = 1;      // tokens in one sequence
  int pages = 1;        // in the pool, which the caches share the numbering of
  int adjustments = 0;  // in one step, over all outputs
  int slots = 0;        // for the states of sequences and their snapshots; 0 if neither states nor windows need any
  int window = 0;       // the widest, if the windowed caches have a pool of their own
  int vocabulary = 0;   // binding sets it, if the program has a sampler
  bool masks = false;   // whether outputs may have them

  int mask_words() const { return masks ? divide_up(vocabulary, kMaskWordTokens) : 0; }
  /// The windowed caches' pool. A window and the page being filled overlap at most two more pages than they would fill.
  int window_pages() const {
    return window > 0 ? slots * (divide_up(window, kPageTokens) + 2) + rows / kPageTokens : 0;
  }
};

struct Stage {
  Op op;
  const Port* port = nullptr;
  int spared_columns = 0;  // so many of its result's first columns need be written only in the rows of the outputs
};

/// One section of one step, ready to launch. The stages and every address are the same whenever the bucket is.
struct Pass {
  std::span<const Stage> stages;
  Call call;  // `batch` is the host's view
};

struct Step {
  const Batch& batch;
  const Limits& limits;
  Pass trunk;
  Pass head;             // has no stages if the batch has no outputs
  std::byte* workspace;  // BackendTable::workspace_bytes of device memory
  /// If given, the step runs to its end, a little slower, and this gets the time of each stage.
  std::vector<double>* stage_seconds = nullptr;
};

/// An open device, serving one thread at a time.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Device memory, aligned to 256 bytes, that lasts as long as this does.
  virtual Result<std::byte*> allocate(size_t bytes) = 0;
  /// The same for a few bytes, which the host can read where they lie after `finish`.
  virtual Result<std::byte*> allocate_for_host(size_t bytes) { return allocate(bytes); }
  virtual Status upload(std::span<const std::byte> from, std::byte* to) = 0;
  virtual Status download(const std::byte* from, std::span<std::byte> to) = 0;
  /// Within the device, in turn with the steps.
  virtual void copy(std::span<const std::byte> from, std::byte* to) = 0;
  /// Runs the stages in order. It may return before they end; `download` and `finish` wait for them.
  virtual Status run(const Step& step) = 0;
  virtual Status finish() = 0;
};

/// All that a back end offers. Binding and planning use it without opening a device.
struct BackendTable {
  BackendKind kind = BackendKind::cpu;
  std::span<const Port> ports;                 // the first that accepts an op is bound
  std::span<const std::string_view> features;  // what LANEFOLD_DISABLE may name besides ops and ports
  std::string_view built_for;                  // the architectures that a GPU library was compiled for
  bool spares_rows = false;                    // its ports heed Stage::spared_columns
  /// Creates no GPU context. Its error says why there is no device.
  Result<std::vector<Device>> (*probe)() = nullptr;
  size_t (*workspace_bytes)(const Limits& limits) = nullptr;
  Result<std::unique_ptr<Backend>> (*open)(const Device& device, const Disabled& disabled) = nullptr;
};

/// A device and its back end.
struct Target {
  const BackendTable* table = nullptr;
  Device device;
  Disabled disabled;
};

/// What a back end's shared library exports as `lanefold_backend`. The tables are C++, so the version must be ours.
struct BackendExport {
  const char* version;
  const BackendTable* table;
};

}  // namespace lanefold
