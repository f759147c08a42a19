#include "ops/program.h"

#include <algorithm>

namespace lanefold {
namespace {

template <class Id, class T>
Id push(std::vector<T>& list, T item) {
  list.push_back(std::move(item));
  return static_cast<Id>(list.size() - 1);
}

}  // namespace

WeightId Program::add(Weight weight) { return push<WeightId>(weights_, std::move(weight)); }
CacheId Program::add(Cache cache) { return push<CacheId>(caches_, cache); }
StateId Program::add(State state) { return push<StateId>(states_, state); }
ValueId Program::input(int width, DType type) { return pin(output(ValueId::none, width, type)); }

ValueId Program::pin(ValueId id) {
  values_[index_of(id)].pinned = true;
  return id;
}

void Program::begin_head() { head_begin_ = head_begin_.value_or(ops_.size()); }

void Program::set_results(Results results) {
  results_ = {pin(results.logits), pin(results.tokens), pin(results.logprobs)};
}

void Program::refuse(Error error) {
  if (!error_) error_ = std::move(error);
}

ValueId Program::output(ValueId made_already, int width, DType type) {
  if (given(made_already)) return made_already;
  return push<ValueId>(values_, Value{width, type, head_begin_ ? Section::head : Section::trunk});
}

void Program::expect(std::string_view op, ValueId id, int width, DType type) {
  if (!given(id)) return;
  const Value& value = (*this)[id];
  if (value.width == width && value.type == type) return;
  refuse({ErrorKind::bad_input, formatted("{}: an input has {} columns of {} where {} of {} are needed", op,
                                          value.width, name_of(value.type), width, name_of(type))});
}

void Program::expect(std::string_view op, WeightId id, int rows, int columns) {
  if (!given(id)) return;
  const Weight& weight = (*this)[id];
  if (weight.rows() == rows && weight.columns == columns) return;
  refuse({ErrorKind::bad_input, formatted("{}: {} is {} by {} where {} by {} is needed", op, weight.name(),
                                          weight.rows(), weight.columns, rows, columns)});
}

void Program::expect(std::string_view op, Columns columns, int count) {
  if (given(columns.value))
    expect(op, columns.value, std::max((*this)[columns.value].width, columns.first + count), DType::f32);
}

std::vector<Op> Program::take_ops_from(size_t first) {
  const std::span<const Op> tail = ops().subspan(first);
  std::vector<Op> taken(tail.begin(), tail.end());
  ops_.resize(first);
  return taken;
}

Status Program::status() const {
  if (error_) return Failure(*error_);
  return {};
}

std::span<const Op> Program::ops(Section section) const {
  const size_t boundary = head_begin_.value_or(ops_.size());
  return section == Section::trunk ? ops().first(boundary) : ops().subspan(boundary);
}

}  // namespace lanefold
