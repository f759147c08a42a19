#include "text/template/predicates.h"

#include <array>

#include "text/template/methods.h"
#include "text/template/operators.h"
#include "text/template/printing.h"

namespace lanefold::jinja {
namespace {

template <class... Types>
Value holds(const Value& value, Arguments& /*arguments*/) {
  return (value.is<Types>() || ...);
}

template <Operator kOperation>
Value compares(const Value& value, Arguments& arguments) {
  return operate(kOperation, value, arguments.take("other"));
}

template <bool kTruth>
Value is_exactly(const Value& value, Arguments& /*arguments*/) {
  return value.is<bool>() && value.is_true() == kTruth;
}

template <int kRemainder>
Value has_parity(const Value& value, Arguments& /*arguments*/) {
  return equal(operate(Operator::modulo, value, 2), kRemainder);
}

Value is_divisible(const Value& value, Arguments& arguments) {
  return equal(operate(Operator::modulo, value, arguments.take("num")), 0);
}

Value is_defined(const Value& value, Arguments& /*arguments*/) { return !value.is<Undefined>(); }

// Jinja asks only whether Python's special methods exist, and Undefined has them all.
Value is_sequence(const Value& value, Arguments& /*arguments*/) {
  return value.has_indexes() || value.is<DictPointer>() || value.is<Undefined>();
}

Value is_callable(const Value& value, Arguments& /*arguments*/) {
  return value.is<Undefined>() || value.type_name() == "function";
}

Value is_same(const Value& value, Arguments& arguments) {
  const Value other = arguments.take("other");
  if (value.type_name() != other.type_name() || value.is<Undefined>()) return false;
  return value.is<DictPointer>() ? &value.dict() == &other.dict() : equal(value, other);
}

Value ask_string(const Value& value, std::string_view method, Arguments& arguments) {
  return get_attribute(to_text(value), Text(method)).call(arguments);
}

constexpr auto kTests = std::to_array<Builtin>({
    {"defined", is_defined},
    {"undefined", holds<Undefined>},
    {"none", holds<None>},
    {"boolean", holds<bool>},
    {"integer", holds<int64_t, uint64_t>},
    {"float", holds<double>},
    {"number", holds<bool, int64_t, uint64_t, double>},
    {"string", holds<Text>},
    {"mapping", holds<DictPointer>},
    {"iterable", holds<Undefined, Text, Sequence, DictPointer>},
    {"sequence", is_sequence},
    {"callable", is_callable},
    {"true", is_exactly<true>},
    {"false", is_exactly<false>},
    {"sameas", is_same},
    {"even", has_parity<0>},
    {"odd", has_parity<1>},
    {"divisibleby", is_divisible},
    {"lower", [](const Value& value, Arguments& arguments) { return ask_string(value, "islower", arguments); }},
    {"upper", [](const Value& value, Arguments& arguments) { return ask_string(value, "isupper", arguments); }},
    {"in", compares<Operator::in>},
    {"==", compares<Operator::equal>},
    {"eq", compares<Operator::equal>},
    {"equalto", compares<Operator::equal>},
    {"!=", compares<Operator::not_equal>},
    {"ne", compares<Operator::not_equal>},
    {"<", compares<Operator::less>},
    {"lt", compares<Operator::less>},
    {"lessthan", compares<Operator::less>},
    {"<=", compares<Operator::less_equal>},
    {"le", compares<Operator::less_equal>},
    {">", compares<Operator::greater>},
    {"gt", compares<Operator::greater>},
    {"greaterthan", compares<Operator::greater>},
    {">=", compares<Operator::greater_equal>},
    {"ge", compares<Operator::greater_equal>},
});

}  // namespace

bool passes_test(std::string_view name, const Value& value, Arguments arguments) {
  const Builtin* test = find_builtin(kTests, name);
  if (test == nullptr) lack(formatted("the test '{}'", name));
  const bool passes = test->run(value, arguments).is_true();
  arguments.expect_all_taken();
  return passes;
}

}  // namespace lanefold::jinja
