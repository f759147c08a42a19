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
  int* counters = nullptr;  // one for each output, zero on entry and left zero

  /// For a launch with blocks for each sequence. In a graph there may be one to a row, and the rest are empty.
  int sequences() const { return bucket.rows <= kGraphRows ? rows : batch.sequence_count; }
};

class GpuBackend final : public Backend {
 public:
  static constexpr std::array<std::string_view, 2> kFeatures{"graphs", "dependent_launch"};
  static Result<std::unique_ptr<Backend>> open(const Device& device, const Disabled& disabled);

  GpuBackend(std::unique_ptr<Stream> stream, bool use_graphs) : stream_(std::move(stream)), use_graphs_(use_graphs) {}

  Result<std::byte*> allocate(size_t bytes) override { return stream_->allocate(bytes); }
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
  void enqueue(const Pass& pass, const StagedBatch& staged, bool padded);
  std::optional<size_t> graph_for(const Step& step, const StagedBatch& staged);

  std::unique_ptr<Stream> stream_;
  bool use_graphs_;
  std::map<std::pair<const Stage*, const Stage*>, size_t> graphs_;  // by the trunk's and the head's schedule
  std::array<std::span<std::byte>, 2> staging_;
};

}  // namespace lanefold::gpu
