#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/result.h"
#include "ops/op.h"
#include "ops/weight.h"

namespace lanefold {

/// The trunk has a row for each token of a step, and the head a row for each output.
enum class Section { trunk, head };

/// Stored row after row, with no padding.
struct Value {
  int width = 0;
  DType type = DType::f32;
  Section section = Section::trunk;
  bool pinned = false;  // it has memory of its own, and can be written before a step or read after one

  size_t row_bytes() const { return width * size_of(type); }
};

/// Keys and values, of the program's operand type. How a page is laid out is each back end's own affair.
struct Cache {
  int heads = 0;
  int head_size = 0;
  int window = 0;  // no row looks further back than this; 0 if there is no such limit

  int width() const { return heads * head_size; }
  bool windowed() const { return window > 0; }
};

/// What a recurrent op keeps for each sequence, in f32. Its layout too is each back end's own affair.
struct State {
  size_t numbers = 0;
};

struct Results {
  ValueId logits = ValueId::none;  // before bias, penalties, filters and temperature
  ValueId tokens = ValueId::none;
  ValueId logprobs = ValueId::none;
};

/// A model as a flat list of ops, each of which writes new values. It is recorded once, at load.
/// Recording goes on past an error, so that model code need not check each call: ask status() at the end.
class Program {
 public:
  /// `operand_type`, f16 or bf16, is that of the inputs of matrix products and of the caches.
  explicit Program(DType operand_type) : operand_type_(operand_type) {}

  WeightId add(Weight weight);
  CacheId add(Cache cache);
  StateId add(State state);
  /// A pinned value that no op writes.
  ValueId input(int width, DType type = DType::f32);
  ValueId pin(ValueId id);
  void begin_head();
  void set_results(Results results);
  /// Only the first error is kept.
  void refuse(Error error);

  // For shape rules. An operand that is `none` passes.
  ValueId output(ValueId made_already, int width, DType type);
  void expect(std::string_view op, ValueId id, int width, DType type);
  void expect(std::string_view op, WeightId id, int rows, int columns);
  void expect(std::string_view op, Columns columns, int count);
  void append(const Op& op) { ops_.push_back(op); }
  std::vector<Op> take_ops_from(size_t first);

  Status status() const;
  DType operand_type() const { return operand_type_; }
  const Results& results() const { return results_; }
  std::span<const Op> ops() const { return ops_; }
  std::span<const Op> ops(Section section) const;
  std::span<const Value> values() const { return values_; }
  std::span<const Weight> weights() const { return weights_; }
  std::span<const Cache> caches() const { return caches_; }
  std::span<const State> states() const { return states_; }
  const Value& operator[](ValueId id) const { return values_[index_of(id)]; }
  const Weight& operator[](WeightId id) const { return weights_[index_of(id)]; }
  const Cache& operator[](CacheId id) const { return caches_[index_of(id)]; }
  const State& operator[](StateId id) const { return states_[index_of(id)]; }

 private:
  DType operand_type_;
  std::vector<Op> ops_;
  std::optional<size_t> head_begin_;
  std::vector<Value> values_;
  std::vector<Weight> weights_;
  std::vector<Cache> caches_;
  std::vector<State> states_;
  Results results_;
  std::optional<Error> error_;
};

}  // namespace lanefold
