#include "backends/gpu/gpu_backend.h"

#include <bit>

#include "base/log.h"

namespace lanefold::gpu {

Result<std::unique_ptr<Backend>> GpuBackend::open(const Device& device, const Disabled& disabled) {
  return std::make_unique<GpuBackend>(TRY(open_stream(device, !disabled.has("dependent_launch"))),
                                      !disabled.has("graphs"));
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

void GpuBackend::enqueue(const Pass& pass, const StagedBatch& staged, bool padded) {
  GpuCall call{pass.call, stream_.get(), staged.counters};
  call.batch = staged.view;
  if (padded) call.rows = call.bucket.rows;
  for (const Stage& stage : pass.stages) stage.port->launch(stage.op, call);
}

std::optional<size_t> GpuBackend::graph_for(const Step& step, const StagedBatch& staged) {
  if (!use_graphs_ || step.trunk.call.bucket.rows > kGraphRows) return std::nullopt;
  const std::pair key{step.trunk.stages.data(), step.head.stages.data()};
  if (const auto found = graphs_.find(key); found != graphs_.end()) return found->second;

  const Result<size_t> graph = stream_->capture([&] {
    enqueue(step.trunk, staged, true);
    enqueue(step.head, staged, true);
  });
  if (graph) return graphs_[key] = *graph;
  log_warning(graph.error().message + "; launching kernels one by one instead, which is slower");
  use_graphs_ = false;
  return std::nullopt;
}

Status GpuBackend::run(const Step& step) {
  std::byte* pinned = TRY(next_staging(staged_batch_capacity(step.limits)));
  const StagedBatch staged = stage_batch(step, pinned);
  stream_->copy({pinned, staged.bytes}, step.workspace);
  if (const std::optional<size_t> graph = graph_for(step, staged)) {
    stream_->replay(*graph);
  } else {
    enqueue(step.trunk, staged, false);
    enqueue(step.head, staged, false);
  }
  return {};
}

}  // namespace lanefold::gpu
