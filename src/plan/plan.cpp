#include "plan/plan.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/sizes.h"
#include "ops/sample_math.h"

namespace lanefold {

Result<std::unique_ptr<Plan>> Plan::load(Binding binding, const Plan* beside) {
  const Target& target = binding.target;
  if (const MemoryPlan& memory = binding.memory; memory.total() > target.device.memory_limit_bytes) {
    return fail(ErrorKind::out_of_memory,
                "this needs {} ({} of weights, {} of KV cache{}) and {} has {} to give; use a shorter context or a "
                "smaller model",
                in_binary_units(memory.total()), in_binary_units(memory.weights), in_binary_units(memory.kv),
                memory.recurrent > 0 ? formatted(", {} of recurrent state", in_binary_units(memory.recurrent)) : "",
                target.device.id, in_binary_units(target.device.memory_limit_bytes));
  }
  std::shared_ptr<Backend> backend =
      beside != nullptr ? beside->backend_ : TRY(target.table->open(target.device, target.disabled));
  std::unique_ptr<Plan> plan(new Plan(std::move(binding), std::move(backend)));
  TRY(plan->allocate_values());
  TRY(plan->pack_weights(beside));
  return plan;
}

Result<std::byte*> Plan::allocate_state(size_t bytes, bool for_host) {
  if (bytes == 0) return nullptr;
  return state_.emplace_back(TRY(for_host ? backend_->allocate_for_host(bytes) : backend_->allocate(bytes)), bytes)
      .data();
}

Status Plan::allocate_values() {
  const MemoryPlan& memory = binding_.memory;
  std::byte* next_cache = TRY(allocate_state(memory.kv));
  for (const Cache& cache : binding_.program.caches()) {
    caches_.push_back(std::exchange(next_cache, next_cache + binding_.cache_bytes(cache)));
  }
  slots_ = TRY(allocate_state(memory.recurrent));
  auto* next_state = reinterpret_cast<float*>(slots_);
  const size_t slot_numbers = binding_.slot_bytes() / sizeof(float);
  for (const State& state : binding_.program.states()) {
    states_.push_back({next_state, slot_numbers});
    next_state += round_up(state.numbers, kAlignment / sizeof(float));
  }
  const Results& results = binding_.program.results();
  for (const Value& value : binding_.program.values()) {
    const auto id = static_cast<ValueId>(values_.size());
    values_.push_back(
        TRY(allocate_state(binding_.pinned_bytes(value), id == results.tokens || id == results.logprobs)));
  }
  arena_ = TRY(allocate_state(memory.arena));
  scratch_ = TRY(allocate_state(memory.scratch));
  workspace_ = TRY(allocate_state(memory.workspace));
  return {};
}

Status Plan::pack_weights(const Plan* lender) {
  std::byte* next = binding_.memory.weights > 0 ? TRY(backend_->allocate(binding_.memory.weights)) : nullptr;
  for (size_t i = 0; i < binding_.packings.size(); ++i) {
    const Weight& weight = binding_.program.weights()[i];
    const Packing& packing = binding_.packings[i];
    if (lender != nullptr && given(packing.borrowed)) {
      weights_.push_back(lender->weights_[index_of(packing.borrowed)]);
      continue;
    }
    const size_t stride = round_up(packing.bytes, kAlignment);
    if (packing.layout != nullptr) {
      for (int expert = 0; expert < weight.experts(); ++expert) {
        TRY(packing.layout->pack(*backend_, weight.expert(expert), packing.type, next + expert * stride));
      }
    } else if (packing.bytes > 0) {
      const std::vector<float> numbers = weight.read_all();
      TRY(backend_->upload(std::as_bytes(std::span(numbers)), next));
    }
    weights_.push_back({next, packing.type, stride});
    next += stride * weight.experts();
  }
  return backend_->finish();
}

/// Kernels index with what the batch holds, so nothing out of range may reach them.
Status Plan::check(const Batch& batch) const {
  const Limits& limits = binding_.limits;
  const auto exceeds = [](const auto& list, int limit) { return std::ssize(list) > limit; };
  if (batch.rows.empty() || exceeds(batch.rows, limits.rows) || exceeds(batch.sequences, limits.sequences) ||
      exceeds(batch.outputs, limits.outputs) || exceeds(batch.adjustments, limits.adjustments)) {
    return fail(ErrorKind::bad_input,
                "a step of {} rows, {} sequences, {} outputs and {} penalties is outside the plan's {}, {}, {} and {}",
                batch.rows.size(), batch.sequences.size(), batch.outputs.size(), batch.adjustments.size(), limits.rows,
                limits.sequences, limits.outputs, limits.adjustments);
  }
  if (batch.context() > limits.context) {
    return fail(ErrorKind::context_length, "a sequence of {} tokens is longer than the context of {}", batch.context(),
                limits.context);
  }
  if (exceeds(batch.masks, limits.outputs * limits.mask_words()))
    return fail(ErrorKind::bad_input, "the step has masks of tokens that the plan has no room for");
  TRY(check_places(batch));
  for (const Output& output : batch.outputs) {
    if (output.row < 0 || output.row >= std::ssize(batch.rows))
      return fail(ErrorKind::bad_input, "row {} is not among the step's {}", output.row, batch.rows.size());
  }
  const ValueId logits = binding_.program.results().logits;
  if (!given(logits)) return {};
  const int vocabulary = binding_.program[logits].width;
  const auto check_token = [&](TokenId token) -> Status {
    if (token >= 0 && token < vocabulary) return {};
    return fail(ErrorKind::bad_input, "token {} is outside the model's vocabulary of {}", token, vocabulary);
  };
  for (const Row& row : batch.rows) TRY(check_token(row.token));
  for (const Output& output : batch.outputs) TRY(check_token(std::max(output.scored, 0)));
  for (const Adjustment& adjustment : batch.adjustments) TRY(check_token(adjustment.token));
  return {};
}

Status Plan::check_places(const Batch& batch) const {
  const Limits& limits = binding_.limits;
  const auto check_one = [](std::string_view kind, int place, int count) -> Status {
    if (place >= 0 && place < count) return {};
    return fail(ErrorKind::bad_input, "{} {} is not among the pool's {}", kind, place, count);
  };
  const int slots = std::max(limits.slots, 1);
  const int window_pages = limits.window > 0 ? limits.window_pages() : limits.pages;
  for (const RowRange& range : batch.sequences) {
    const Row& last = batch.rows[range.first + range.count - 1];
    TRY(check_one("slot", last.state_slot, slots));
    for (int i = 0; i <= last.position / kPageTokens; ++i) {
      TRY(check_one("page", batch.pages[last.first_page + i], limits.pages));
      TRY(check_one("page", batch.pages[last.first_window_page + i], window_pages));
    }
  }
  for (const SlotCopy& copy : batch.slot_copies) {
    for (const int slot : {copy.from, copy.to}) TRY(check_one("slot", slot, slots));
  }
  return {};
}

Pass Plan::prepare(Section section, size_t rows, const Batch& batch) {
  if (rows == 0) return {};
  const Schedule& schedule = binding_.schedule_for(section, {static_cast<int>(rows), batch.context()});
  for (const auto& [id, offset] : schedule.arena.offsets) values_[index_of(id)] = arena_ + offset;
  const Site site{&binding_.program, &binding_.target.device, schedule.bucket};
  return {schedule.stages,
          {site, static_cast<int>(rows), batch.view(), scratch_, values_.data(), weights_.data(), caches_.data(),
           states_.data()}};
}

Status Plan::run_stages(const Batch& batch, std::vector<Timing>* timings) {
  std::vector<double> seconds;
  const Step step{batch,
                  binding_.limits,
                  prepare(Section::trunk, batch.rows.size(), batch),
                  prepare(Section::head, batch.outputs.size(), batch),
                  workspace_,
                  timings != nullptr ? &seconds : nullptr};
  TRY(backend_->run(step));
  for (size_t next = 0; const Pass* pass : {&step.trunk, &step.head}) {
    if (timings == nullptr) break;
    for (const Stage& stage : pass->stages) timings->push_back({&stage, pass->call.rows, seconds.at(next++)});
  }
  return backend_->finish();
}

Result<std::vector<Choice>> Plan::run(const Batch& batch, std::vector<Timing>* timings) {
  TRY(check(batch));
  for (const SlotCopy& copy : batch.slot_copies) {
    const size_t bytes = binding_.slot_bytes();
    if (bytes > 0) backend_->copy({slots_ + copy.from * bytes, bytes}, slots_ + copy.to * bytes);
  }
  TRY(run_stages(batch, timings));
  const Results& results = binding_.program.results();
  std::vector<Choice> choices;
  if (!given(results.tokens)) return choices;
  const auto* tokens = reinterpret_cast<const TokenId*>(values_[index_of(results.tokens)]);
  const auto* logprobs = reinterpret_cast<const float*>(values_[index_of(results.logprobs)]);
  for (int i = 0; i < std::ssize(batch.outputs); ++i) {
    choices.push_back({tokens[i], logprobs[i]});
    if (batch.alternatives[i] > 0 && !std::isnan(logprobs[i])) TRY(add_alternatives(batch, i, choices.back()));
  }
  return choices;
}

/// Few requests ask for these, so they are found on the host and cost the others nothing.
Status Plan::add_alternatives(const Batch& batch, int output, Choice& choice) {
  const ValueId id = binding_.program.results().logits;
  std::vector<float> logits(binding_.program[id].width);
  const std::span bytes = std::as_writable_bytes(std::span(logits));
  TRY(backend_->download(values_[index_of(id)] + output * bytes.size(), bytes));

  std::vector<TokenId> best(std::min<size_t>(batch.alternatives[output], logits.size()));
  std::vector<TokenId> all(logits.size());
  std::iota(all.begin(), all.end(), 0);
  const auto rank = [&](TokenId token) { return rank_of(logits[token], token); };
  std::ranges::partial_sort_copy(all, best, std::greater(), rank, rank);
  const TokenId scored = batch.outputs[output].scored;
  const float known = logits[scored >= 0 ? scored : choice.token];
  for (const TokenId token : best) choice.alternatives.push_back({token, choice.logprob + (logits[token] - known)});
  return {};
}

Result<std::vector<float>> Plan::read(ValueId id, int rows, int first) {
  const Value& value = binding_.program[id];
  std::vector<std::byte> bytes(value.row_bytes() * rows);
  if (value.row_bytes() * (first + rows) > binding_.pinned_bytes(value))
    return fail(ErrorKind::bad_input, "{} rows of that value are not kept", first + rows);
  TRY(backend_->download(values_[index_of(id)] + value.row_bytes() * first, bytes));
  std::vector<float> numbers(bytes.size() / size_of(value.type));
  widen(value.type, bytes.data(), numbers);
  return numbers;
}

Status Plan::write(ValueId id, std::span<const float> numbers) {
  const Value& value = binding_.program[id];
  std::vector<std::byte> bytes(numbers.size() * size_of(value.type));
  if (bytes.size() > binding_.pinned_bytes(value))
    return fail(ErrorKind::bad_input, "{} numbers do not fit that value", numbers.size());
  narrow(numbers, value.type, bytes.data());
  return backend_->upload(bytes, values_[index_of(id)]);
}

Status Plan::poison() {
  const std::vector<std::byte> ones(size_t{1} << 20, std::byte{0xff});  // NaN in every float type
  for (const std::span<std::byte> block : state_) {
    for (size_t done = 0; done < block.size(); done += ones.size()) {
      TRY(backend_->upload(std::span(ones).first(std::min(ones.size(), block.size() - done)), block.data() + done));
    }
  }
  return {};
}

}  // namespace lanefold
