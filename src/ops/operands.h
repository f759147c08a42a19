#pragma once

// What every op's header needs. An op is a struct of arguments with up to three functions beside it:
//   record(program, op)       its shape rule: checks the operands, makes the outputs that are `none`, appends the op
//   evaluate(reference, op)   its meaning, in plain f64
//   expand(program, op, ...)  for a fused op, the same result from simpler ops

#include <array>
#include <string_view>

#include "base/numbers.h"

namespace lanefold {

class Program;
class Reference;

/// A matrix of activations with one row for each token, or each output, of a step.
enum class ValueId : int { none = -1 };
enum class WeightId : int { none = -1 };
/// One layer's paged keys and values.
enum class CacheId : int { none = -1 };
/// What one recurrent op carries from token to token.
enum class StateId : int { none = -1 };

/// Part of each row of an f32 value. The op that reads it knows how many columns it takes.
struct Columns {
  ValueId value = ValueId::none;
  int first = 0;
};

template <class Id>
constexpr bool given(Id id) {
  return id != Id::none;
}

template <class Id>
constexpr size_t index_of(Id id) {
  return static_cast<size_t>(id);
}

/// Up to six ids, leaving out those that are `none`.
template <class Id>
class IdList {
 public:
  IdList() = default;
  IdList(std::initializer_list<Id> ids) {
    for (const Id id : ids) {
      if (given(id)) ids_[size_++] = id;
    }
  }
  const Id* begin() const { return ids_.data(); }
  const Id* end() const { return ids_.data() + size_; }

 private:
  std::array<Id, 6> ids_{};
  size_t size_ = 0;
};

struct Operands {
  IdList<ValueId> reads;
  IdList<ValueId> writes;
  IdList<WeightId> matrices;  // stored in the layout of the port that uses them
  IdList<WeightId> vectors;   // stored as plain f32
};

/// The steps that one binding serves: at most this many rows, none of which sees more than `context` tokens.
struct Bucket {
  int rows = 0;
  int context = 0;

  bool operator==(const Bucket&) const = default;
};

}  // namespace lanefold
