#pragma once

#include <array>
#include <map>
#include <optional>

#include "backends/gpu/platform/runtime.h"
#include "backends/gpu/staged_batch.h"

namespace lanefold::gpu {

/// Steps of up to this many rows are padded to their bucket and replayed from a graph. Their launches may depend on
/// the bucket alone; everything else must be read from the batch on the device.
constexpr int kGraphRows = 64;

struct GpuCall : Call {
  Stream* stream = nullptr;
  int* counters = nullptr;         // one for each output, zero on entry and left zero
  std::span<const Stage> earlier;  // in this pass
  std::span<const Stage> later;

  /// For a launch with blocks for each sequence. In a graph there may be one to a row, and the rest are empty.
  int sequences() const { return bucket.rows <= kGraphRows ? rows : batch.sequence_count; }
};

class GpuBackend final : public Backend {
 public:
  static constexpr std::array<std::string_view, 2> kFeatures{"graphs", "dependent_launch"};
  /// Launches a kernel that writes the time.
  using Stamp = void (*)(Stream& stream, uint64_t* ticks);
  static Result<std::unique_ptr<Backend>> open(const Device& device, const Disabled& disabled, Stamp stamp);

  GpuBackend(std::unique_ptr<Stream> stream, bool use_graphs, Stamp stamp)
      : stream_(std::move(stream)), use_graphs_(use_graphs), stamp_(stamp) {}

  Result<std::byte*> allocate(size_t bytes) override { return stream_->allocate(bytes); }
  Result<std::byte*> allocate_for_host(size_t bytes) override { return stream_->allocate_pinned(bytes); }
  Status upload(std::span<const std::byte> from, std::byte* to) override;
  Status download(const std::byte* from, std::span<std::byte> to) override;
  void copy(std::span<const std::byte> from, std::byte* to) override { stream_->copy(from, to); }
  Status run(const Step& step) override;
  Status finish() override { return stream_->finish(); }

  Stream& stream() { return *stream_; }
  /// Pinned memory of at least this size. Calls take turns between two buffers, so that the host can fill one while
  /// the device reads the other.
  Result<std::byte*> next_staging(size_t bytes);

 private:
  Status time_stages(const Step& step, const StagedBatch& staged);
  void launch(const Step& step, const StagedBatch& staged, std::optional<size_t> graph);
  void enqueue(const Step& step, const StagedBatch& staged, bool padded);
  std::optional<size_t> graph_for(const Step& step, const StagedBatch& staged);

  std::unique_ptr<Stream> stream_;
  bool use_graphs_;
  Stamp stamp_;
  uint64_t* ticks_ = nullptr;                                              // for timed steps
  std::map<std::tuple<const Stage*, const Stage*, bool>, size_t> graphs_;  // by the two schedules, and whether timed
  std::array<std::span<std::byte>, 2> staging_;
};

}  // namespace lanefold::gpu
