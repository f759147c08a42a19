#pragma once

#include <memory>
#include <span>
#include <vector>

#include "plan/binding.h"

namespace lanefold {

struct Alternative {
  TokenId token = 0;
  float logprob = 0;

  bool operator==(const Alternative&) const = default;
};

/// What a step gives for one of the batch's outputs.
struct Choice {
  TokenId token = 0;
  float logprob = 0;  // of the output's scored token, or else of `token`; NaN if the logits are not numbers
  std::vector<Alternative> alternatives;  // likeliest first, and among equals the lowest id
};

struct Timing {
  const Stage* stage = nullptr;
  int rows = 0;
  double seconds = 0;
};

/// A binding with its weights packed on the device and every address fixed. It allocates no device memory later.
class Plan {
 public:
  /// Refuses a memory plan beyond the device's limit before it reads a weight.
  /// A plan that is loaded `beside` another shares its threads or stream, and the weights that it borrows.
  static Result<std::unique_ptr<Plan>> load(Binding binding, const Plan* beside = nullptr);

  /// Runs one step to its end. Gives a choice for each output if the program has a sampler.
  /// `timings`, if given, gets one for each stage.
  Result<std::vector<Choice>> run(const Batch& batch, std::vector<Timing>* timings = nullptr);

  /// Rows of a pinned value.
  Result<std::vector<float>> read(ValueId id, int rows, int first = 0);
  Status write(ValueId id, std::span<const float> numbers);

  /// Fills the caches, slots, values and scratch with NaN, so that a kernel that reads what nothing wrote gives itself
  /// away.
  Status poison();

  const Binding& binding() const { return binding_; }

 private:
  Plan(Binding binding, std::shared_ptr<Backend> backend)
      : binding_(std::move(binding)), backend_(std::move(backend)) {}

  Result<std::byte*> allocate_state(size_t bytes, bool for_host = false);
  Status allocate_values();
  Status pack_weights(const Plan* lender);
  Status check(const Batch& batch) const;
  Status check_places(const Batch& batch) const;
  Status add_alternatives(const Batch& batch, int output, Choice& choice);
  Status run_stages(const Batch& batch, std::vector<Timing>* timings);
  Pass prepare(Section section, size_t rows, const Batch& batch);

  Binding binding_;
  std::shared_ptr<Backend> backend_;
  std::vector<std::span<std::byte>> state_;  // the device memory that steps write
  std::vector<PackedWeight> weights_;
  std::vector<std::byte*> caches_;
  std::vector<SlotStates> states_;
  std::byte* slots_ = nullptr;
  std::vector<std::byte*> values_;  // those in the arena move with the bucket
  std::byte* arena_ = nullptr;
  std::byte* scratch_ = nullptr;
  std::byte* workspace_ = nullptr;
};

}  // namespace lanefold
