#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hardware/device.h"
#include "ops/batch_view.h"
#include "ops/program.h"

namespace lanefold {

class Backend;

/// What a port may look at when it decides whether to serve an op, and how much scratch it needs.
struct Site {
  const Program* program = nullptr;
  const Device* device = nullptr;
  Bucket bucket;
};

/// A weight as the device holds it.
struct PackedWeight {
  const std::byte* data = nullptr;
  DType type = DType::f32;
  size_t expert_stride = 0;  // in bytes. Each matrix of a bank is packed by itself
};

/// One op's recurrent state in every slot.
struct SlotStates {
  float* first = nullptr;
  size_t stride = 0;

  /// Holds anything until a sequence's first row has been read.
  LANEFOLD_PORTABLE float* of(const Row& row) const { return first + row.state_slot * stride; }
};

/// What a launcher is given. Addresses are the device's, aligned to 256 bytes, and null for an id that is `none`.
/// A back end derives from this to add its stream or its thread.
struct Call : Site {
  int rows = 0;  // of the op's section in this step
  BatchView batch;
  std::byte* scratch = nullptr;  // holds anything on entry
  std::byte* const* values = nullptr;
  const PackedWeight* weights = nullptr;
  std::byte* const* caches = nullptr;
  const SlotStates* states = nullptr;

  template <class T = std::byte>
  T* address(ValueId id) const {
    return given(id) ? reinterpret_cast<T*>(values[index_of(id)]) : nullptr;
  }
  /// Each page takes 2 * kPageTokens * Cache::width() numbers. Slots that were never written hold anything.
  template <class T = std::byte>
  T* address(CacheId id) const {
    return reinterpret_cast<T*>(caches[index_of(id)]);
  }
  SlotStates state(StateId id) const { return states[index_of(id)]; }
  PackedWeight matrix(WeightId id) const { return given(id) ? weights[index_of(id)] : PackedWeight{}; }
  const float* vector(WeightId id) const { return reinterpret_cast<const float*>(matrix(id).data); }
};

/// How a port wants its matrices stored. A weight is packed once, so all ports that use it must name the same layout.
struct Layout {
  std::string_view name;
  DType (*stored_type)(const Weight& weight, DType operand_type);
  size_t (*bytes)(const Weight& weight, DType stored_type);
  Status (*pack)(Backend& backend, const Weight& weight, DType stored_type, std::byte* to);
  /// It holds a quantised weight's own codes, in Scheme::held_bits each, and scales. Otherwise it holds its values.
  bool keeps_codes = false;
};

/// One row of a back end's table: a kernel for an op.
struct Port {
  std::string_view op;
  std::string_view name;
  std::string_view serves;  // `accepts` in words, for `lanefold kernels`; empty if it takes everything
  bool (*accepts)(const Op& op, const Site& site);
  const Layout* layout;  // null if the op has no matrices
  size_t (*scratch_bytes)(const Op& op, const Site& site);
  void (*launch)(const Op& op, const Call& call);
  std::span<const std::string_view> contains;  // the ops and ports whose kernels it runs; disabling one disables it
};

/// Makes a table row from a struct with these static members, of which those in brackets are optional:
///   kName  [kServes and accepts(op, site)]  [kLayout]  [kContains]  [scratch_bytes(op, site)]
///   launch(op, const BackendCall&)
template <class OpType, class BackendCall, class Kernel>
constexpr Port make_port() {
  Port port{
      .op = OpType::kName,
      .name = Kernel::kName,
      .accepts = [](const Op&, const Site&) { return true; },
      .scratch_bytes = [](const Op&, const Site&) { return size_t{0}; },
      .launch =
          [](const Op& op, const Call& call) {
            Kernel::launch(*std::get_if<OpType>(&op), static_cast<const BackendCall&>(call));
          },
  };
  if constexpr (requires(OpType op) { Kernel::accepts(op, Site{}); }) {
    port.serves = Kernel::kServes;
    port.accepts = [](const Op& op, const Site& site) { return Kernel::accepts(*std::get_if<OpType>(&op), site); };
  }
  if constexpr (requires { Kernel::kLayout; }) port.layout = Kernel::kLayout;
  if constexpr (requires { Kernel::kContains; }) port.contains = Kernel::kContains;
  if constexpr (requires(OpType op) { Kernel::scratch_bytes(op, Site{}); }) {
    port.scratch_bytes = [](const Op& op, const Site& site) {
      return Kernel::scratch_bytes(*std::get_if<OpType>(&op), site);
    };
  }
  return port;
}

/// The ops, ports and launch features that LANEFOLD_DISABLE turns off.
class Disabled {
 public:
  Disabled() = default;
  /// `list` has commas between the names.
  explicit Disabled(std::string_view list);

  bool has(std::string_view name) const;
  bool has(const Port& port) const;
  std::span<const std::string> names() const { return names_; }

 private:
  std::vector<std::string> names_;
};

}  // namespace lanefold
