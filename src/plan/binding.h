#pragma once

#include <string>
#include <vector>

#include "plan/arena.h"
#include "plan/backend.h"

namespace lanefold {

/// The first port that is not disabled and accepts `op`, or a `no_port` error that names the op and the back end.
Result<const Port*> find_port(const Target& target, const Op& op, const Site& site);

/// The ports that run `op`: its own, or else those of its expansion.
Result<std::vector<Stage>> bind_op(const Target& target, const Op& op, Program& program, Bucket bucket);

/// One section of a program, bound for one bucket.
struct Schedule {
  Section section = Section::trunk;
  Bucket bucket;
  std::vector<Stage> stages;
  Arena arena;
};

/// How one weight will be stored.
struct Packing {
  const Layout* layout = nullptr;  // null for a vector, and for a weight that nothing uses
  DType type = DType::f32;
  size_t bytes = 0;                    // of one matrix, if it is a bank
  WeightId borrowed = WeightId::none;  // the same weight in the plan that this one is loaded beside
};

/// Everything that a plan allocates on its device, in bytes.
struct MemoryPlan {
  size_t weights = 0;
  size_t kv = 0;
  size_t windowed_kv = 0;  // the part of `kv` that is in the windowed caches' own pool
  size_t recurrent = 0;
  size_t pinned = 0;     // logits and the other values that outlive a section
  size_t arena = 0;      // all other activations
  size_t scratch = 0;    // the most that one port asks for
  size_t workspace = 0;  // the back end's own
  size_t drafter = 0;    // all of a plan that is loaded beside this one

  size_t total() const { return weights + kv + recurrent + pinned + arena + scratch + workspace + drafter; }
};

/// A program with every choice made: ports, layouts and sizes. Making one reads no weights and opens no device.
struct Binding {
  Program program;
  Target target;
  Limits limits;
  std::vector<Schedule> schedules;  // each section's, smallest bucket first
  std::vector<Packing> packings;    // by weight
  MemoryPlan memory;
  std::vector<std::string> notes;  // what the user must be told, such as that weights will be rounded

  /// The smallest schedule that holds `step`, which must be within the limits.
  const Schedule& schedule_for(Section section, Bucket step) const;
  size_t pinned_bytes(const Value& value) const;
  size_t cache_bytes(const Cache& cache) const;
  /// A slot holds the states of all recurrent ops, so that one copy makes a snapshot.
  size_t slot_bytes() const;
};

/// A program with recurrent ops gets at least a slot for each sequence.
Result<Binding> bind_program(Program program, Target target, Limits limits);

/// For two programs of one checkpoint: `borrower` will use the matrices that `lender` packs as it would itself.
void borrow_weights(Binding& borrower, const Binding& lender);

}  // namespace lanefold
