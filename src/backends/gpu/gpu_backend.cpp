#include "backends/gpu/gpu_backend.h"

#include <bit>

#include "base/log.h"
#include "base/stopwatch.h"

namespace lanefold::gpu {
namespace {

constexpr size_t kMostStamps = 1 << 16;
/// A timed step begins with these, one after another, to tell what a stamp itself takes.
constexpr size_t kIdleStamps = 8;

}  // namespace

Result<std::unique_ptr<Backend>> GpuBackend::open(const Device& device, const Disabled& disabled, Stamp stamp) {
  return std::make_unique<GpuBackend>(TRY(open_stream(device, !disabled.has("dependent_launch"))),
                                      !disabled.has("graphs"), stamp);
}

Status GpuBackend::upload(std::span<const std::byte> from, std::byte* to) {
  stream_->copy(from, to);
  return finish();
}

Status GpuBackend::download(const std::byte* from, std::span<std::byte> to) {
  stream_->copy({from, to.size()}, to.data());
  return finish();
}

Result<std::byte*> GpuBackend::next_staging(size_t bytes) {
  std::swap(staging_[0], staging_[1]);
  if (staging_[0].size() < bytes)
    staging_[0] = {TRY(stream_->allocate_pinned(std::bit_ceil(bytes))), std::bit_ceil(bytes)};
  return staging_[0].data();
}

void GpuBackend::enqueue(const Step& step, const StagedBatch& staged, bool padded) {
  uint64_t* ticks = step.stage_seconds != nullptr ? ticks_ : nullptr;
  for (size_t i = 0; ticks != nullptr && i < kIdleStamps; ++i) stamp_(*stream_, ticks++);
  for (const Pass* pass : {&step.trunk, &step.head}) {
    GpuCall call{pass->call, stream_.get(), staged.counters};
    call.batch = staged.view;
    if (padded) call.rows = call.bucket.rows;
    for (size_t i = 0; i < pass->stages.size(); ++i) {
      call.earlier = pass->stages.first(i);
      call.later = pass->stages.subspan(i + 1);
      pass->stages[i].port->launch(pass->stages[i].op, call);
      if (ticks != nullptr) stamp_(*stream_, ticks++);
    }
  }
}

std::optional<size_t> GpuBackend::graph_for(const Step& step, const StagedBatch& staged) {
  if (!use_graphs_ || step.trunk.call.bucket.rows > kGraphRows) return std::nullopt;
  const std::tuple key{step.trunk.stages.data(), step.head.stages.data(), step.stage_seconds != nullptr};
  if (const auto found = graphs_.find(key); found != graphs_.end()) return found->second;

  const Result<size_t> graph = stream_->capture([&] { enqueue(step, staged, true); });
  if (graph) return graphs_[key] = *graph;
  log_warning(graph.error().message + "; launching kernels one by one instead, which is slower");
  use_graphs_ = false;
  return std::nullopt;
}

Status GpuBackend::run(const Step& step) {
  std::byte* pinned = TRY(next_staging(staged_batch_capacity(step.limits)));
  const StagedBatch staged = stage_batch(step, pinned);
  stream_->copy({pinned, staged.bytes}, step.workspace);
  if (step.stage_seconds != nullptr) return time_stages(step, staged);
  launch(step, staged, graph_for(step, staged));
  return {};
}

void GpuBackend::launch(const Step& step, const StagedBatch& staged, std::optional<size_t> graph) {
  graph ? stream_->replay(*graph) : enqueue(step, staged, false);
}

/// The host's clock tells how long the device's ticks are.
Status GpuBackend::time_stages(const Step& step, const StagedBatch& staged) {
  std::vector<uint64_t> ticks(kIdleStamps + step.trunk.stages.size() + step.head.stages.size());
  if (ticks.size() > kMostStamps)
    return fail(ErrorKind::unsupported, "a step of {} stages is too long to time", ticks.size());
  if (ticks_ == nullptr) ticks_ = reinterpret_cast<uint64_t*>(TRY(allocate(kMostStamps * sizeof(uint64_t))));
  const std::optional<size_t> graph = graph_for(step, staged);
  TRY(finish());
  const Stopwatch watch;
  launch(step, staged, graph);
  TRY(finish());
  const double seconds = watch.seconds();
  TRY(download(reinterpret_cast<const std::byte*>(ticks_), std::as_writable_bytes(std::span(ticks))));

  const auto before = [&](size_t stamp) { return static_cast<double>(ticks[stamp] - ticks[stamp - 1]); };
  double idle = before(1);
  for (size_t i = 2; i < kIdleStamps; ++i) idle = std::min(idle, before(i));
  const double tick = seconds / static_cast<double>(ticks.back() - ticks.front());
  for (size_t i = kIdleStamps; i < ticks.size(); ++i)
    step.stage_seconds->push_back(std::max(before(i) - idle, 0.0) * tick);
  return {};
}

}  // namespace lanefold::gpu
