#pragma once

#include <cstring>
#include <list>
#include <vector>

#include "plan/backend.h"

namespace lanefold {

/// What the fake device has been asked for. A table holds plain functions, so there is one for the whole program.
struct Ledger {
  int opens = 0;
  int allocations = 0;
  size_t allocated_bytes = 0;
  int uploads = 0;
  int packed_matrices = 0;
  std::vector<Bucket> buckets;  // of each step's trunk

  int failing_allocation = -1;  // counted from 0
  int failing_upload = -1;
};
inline Ledger ledger;

/// Holds memory and computes nothing.
class FakeBackend : public Backend {
 public:
  Result<std::byte*> allocate(size_t bytes) override {
    if (ledger.allocations++ == ledger.failing_allocation) return fail(ErrorKind::out_of_memory, "the fake is full");
    ledger.allocated_bytes += bytes;
    return blocks_.emplace_back(bytes).data();
  }
  Status upload(std::span<const std::byte> from, std::byte* to) override {
    if (ledger.uploads++ == ledger.failing_upload) return fail(ErrorKind::system, "the fake is unplugged");
    std::memcpy(to, from.data(), from.size());
    return {};
  }
  Status download(const std::byte* from, std::span<std::byte> to) override {
    std::memcpy(to.data(), from, to.size());
    return {};
  }
  void copy(std::span<const std::byte> from, std::byte* to) override { std::memcpy(to, from.data(), from.size()); }
  Status run(const Step& step) override {
    ledger.buckets.push_back(step.trunk.call.bucket);
    return {};
  }
  Status finish() override { return {}; }

 private:
  std::list<std::vector<std::byte>> blocks_;
};

inline constexpr Layout kFakeLayout{
    .name = "plain rows",
    .stored_type = [](const Weight&, DType operand_type) { return operand_type; },
    .bytes = [](const Weight& weight, DType type) { return size_of(type) * weight.rows() * weight.columns; },
    .pack =
        [](Backend& backend, const Weight& weight, DType type, std::byte* to) {
          ++ledger.packed_matrices;
          std::vector<std::byte> bytes(size_of(type) * weight.rows() * weight.columns);
          weight.read_rows(0, weight.rows(), type, bytes.data());
          return backend.upload(bytes, to);
        },
};

/// A port that takes every shape.
inline Port fake_port(std::string_view op, std::string_view name) {
  return {.op = op,
          .name = name,
          .accepts = [](const Op&, const Site&) { return true; },
          .layout = &kFakeLayout,
          .scratch_bytes = [](const Op&, const Site& site) { return size_t{100} * site.bucket.rows + 1; }};
}

/// A back end with one port for each op. Making one clears the ledger.
class FakeDevice {
 public:
  FakeDevice() {
    ledger = {};
    for (const OpKind& kind : op_kinds()) ports.push_back(fake_port(kind.name, kind.name));
  }

  /// It points into this, and into `ports` as they are now.
  Target target(std::string_view disabled = "") {
    table_.ports = ports;
    return {&table_, {.kind = table_.kind, .id = "fake", .memory_limit_bytes = uint64_t{1} << 30}, Disabled(disabled)};
  }

  std::vector<Port> ports;

 private:
  static constexpr std::array<std::string_view, 1> kFeatures{"graphs"};
  BackendTable table_{.kind = BackendKind::rocm,
                      .features = kFeatures,
                      .workspace_bytes = [](const Limits& limits) { return sizeof(Row) * limits.rows + 3; },
                      .open = [](const Device&, const Disabled&) -> Result<std::unique_ptr<Backend>> {
                        ++ledger.opens;
                        return std::make_unique<FakeBackend>();
                      }};
};

}  // namespace lanefold
