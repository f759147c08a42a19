#pragma once

// The host's side of a platform: devices, memory, launches and graphs.

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "plan/backend.h"

namespace lanefold::gpu {

struct Grid {
  int x = 1;
  int y = 1;  // y and z stop at 65,535
  int z = 1;
};

struct LaunchShape {
  Grid blocks;
  int threads = 0;
  size_t shared_bytes = 0;
};

/// A kernel and its one argument, with the argument's type erased.
struct KernelCall {
  void (*kernel)();
  std::span<const std::byte> argument;
  void (*run_on_host)(void (*kernel)(), const std::byte* argument);  // for sim
};

/// A device's in-order queue. It owns the memory and graphs that it makes. A launch or copy that fails is reported by
/// the next finish().
class Stream {
 public:
  virtual ~Stream() = default;

  virtual Result<std::byte*> allocate(size_t bytes) = 0;
  /// Host memory that kernels can read and that copies need not stage.
  virtual Result<std::byte*> allocate_pinned(size_t bytes) = 0;
  /// In either direction. Both sides must last until finish().
  virtual void copy(std::span<const std::byte> from, std::byte* to) = 0;
  virtual Status finish() = 0;

  /// Records the launches that `enqueue` makes, without running them. Gives a number for replay().
  virtual Result<size_t> capture(const std::function<void()>& enqueue) = 0;
  virtual void replay(size_t graph) = 0;

  template <class Argument>
  void launch(void (*kernel)(Argument), const LaunchShape& shape, const Argument& argument) {
    const auto run_on_host = [](void (*erased)(), const std::byte* bytes) {
      reinterpret_cast<void (*)(Argument)>(erased)(*reinterpret_cast<const Argument*>(bytes));
    };
    submit({reinterpret_cast<void (*)()>(kernel), std::as_bytes(std::span(&argument, 1)), run_on_host}, shape);
  }

 private:
  virtual void submit(const KernelCall& call, const LaunchShape& shape) = 0;
};

BackendKind platform_kind();
Result<std::vector<Device>> probe_devices();
/// With `dependent_launch`, a kernel may start before the one ahead of it ends, where the device can do that.
Result<std::unique_ptr<Stream>> open_stream(const Device& device, bool dependent_launch);
/// Ports that only this platform has. They stand above the portable ones.
std::vector<Port> platform_ports();

}  // namespace lanefold::gpu
