#include "text/template/interpreter.h"

#include <algorithm>
#include <span>

#include "text/template/filters.h"
#include "text/template/objects.h"
#include "text/template/predicates.h"
#include "text/template/printing.h"
#include "text/template/scopes.h"

namespace lanefold::jinja {
namespace {

enum class Flow : uint8_t { onward, break_loop, continue_loop };

class Interpreter {
 public:
  Interpreter(const Dict& variables, std::time_t now) : variables_(&variables), globals_(now) {}

  Text run(const Body& body) {
    try {
      Text out;
      execute(body, out);
      return out;
    } catch (Fault& fault) {
      fault.line = line_;
      throw;
    }
  }

 private:
  Descent descend() {
    spend();
    return {depth_, kMaxEvaluationDepth, "macro calls, blocks and expressions"};
  }

  // Statements

  Flow execute(const Body& body, Text& out) {
    const Descent descent = descend();
    for (const Statement& statement : body) {
      line_ = statement.line;
      if (const Flow flow = execute(statement, out); flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

  Flow execute(const Statement& statement, Text& out) {
    using Kind = Statement::Kind;
    switch (statement.kind) {
      case Kind::output: out.append(to_text(evaluate(statement.expressions[0]))); break;
      case Kind::macro: scopes_.set(statement.name.view(), make_macro(statement)); break;
      case Kind::call: out.append(call_with_block(statement).text()); break;
      case Kind::branch: return execute_branch(statement, out);
      case Kind::loop: return execute_loop(statement, out);
      case Kind::assign:
      case Kind::filter: return execute_with_value(statement, out);
      case Kind::with: return execute_with(statement, out);
      case Kind::break_loop: return Flow::break_loop;
      case Kind::continue_loop: return Flow::continue_loop;
    }
    return Flow::onward;
  }

  Flow execute_branch(const Statement& statement, Text& out) {
    size_t chosen = 0;
    while (chosen < statement.expressions.size() && !evaluate(statement.expressions[chosen]).is_true()) ++chosen;
    return chosen < statement.bodies.size() ? execute(statement.bodies[chosen], out) : Flow::onward;
  }

  Flow execute_loop(const Statement& statement, Text& out) {
    const auto loop = std::make_shared<Loop>(evaluate(statement.expressions[1]).items(), loop_condition(statement));
    bool finished_one = false;  // Jinja runs `else` unless some pass reached the end of the body
    while (std::optional<Value> item = loop->advance()) {
      const Scopes::Inner scope(scopes_);
      scopes_.set("loop", ObjectPointer(loop));
      line_ = statement.line;
      assign(statement.expressions[0], *std::move(item));
      const Flow flow = execute(statement.bodies[0], out);
      if (flow == Flow::break_loop) break;
      finished_one = finished_one || flow == Flow::onward;
    }
    loop->finish();
    if (finished_one) return Flow::onward;
    const Scopes::Inner scope(scopes_);
    return execute(statement.bodies[1], out);
  }

  Loop::Condition loop_condition(const Statement& statement) {
    if (statement.expressions.size() < 3) return nullptr;
    return [this, &statement, outside = scopes_.current()](const Value& item) {
      const Scopes::Inner scope(scopes_, outside);
      assign(statement.expressions[0], item);
      return evaluate(statement.expressions[2]).is_true();
    };
  }

  /// `set` keeps the value and `filter` prints it.
  Flow execute_with_value(const Statement& statement, Text& out) {
    if (!statement.bodies.empty()) {
      const Scopes::Inner scope(scopes_);
      Text printed;
      if (const Flow flow = execute(statement.bodies[0], printed); flow != Flow::onward) return flow;
      captured_ = printed;
      line_ = statement.line;
    }
    Value value = evaluate(statement.expressions.back());
    if (statement.kind == Statement::Kind::filter) {
      out.append(value.text());
    } else {
      assign(statement.expressions[0], std::move(value));
    }
    return Flow::onward;
  }

  Flow execute_with(const Statement& statement, Text& out) {
    Sequence values;
    for (size_t i = 1; i < statement.expressions.size(); i += 2) values.push_back(evaluate(statement.expressions[i]));
    const Scopes::Inner scope(scopes_);
    for (size_t i = 0; i < values.size(); ++i) assign(statement.expressions[2 * i], values[i]);
    return execute(statement.bodies[0], out);
  }

  void assign(const Expression& target, Value value) {
    if (target.kind == Expression::Kind::variable) return scopes_.set(target.name.view(), std::move(value));
    if (target.kind == Expression::Kind::attribute) {
      const Value owner = evaluate(target.operands[0]);
      const auto* object = owner.get_if<ObjectPointer>();
      auto* space = object == nullptr ? nullptr : dynamic_cast<Namespace*>(object->get());
      if (space == nullptr) owner.refuse_as("a namespace");
      return space->set(target.name, std::move(value));
    }
    const Sequence items = value.items();
    if (items.size() != target.operands.size())
      refuse("{} values cannot fill {} names", items.size(), target.operands.size());
    for (size_t i = 0; i < items.size(); ++i) assign(target.operands[i], items[i]);
  }

  // Macros

  Value make_macro(const Statement& macro) {
    return make_function([this, &macro, home = scopes_.current()](Arguments& arguments) {
      const Scopes::Inner scope(scopes_, home);
      bind_parameters(macro, arguments);
      const int calling_line = line_;
      Text out;
      execute(macro.bodies[0], out);
      line_ = calling_line;
      return out;
    });
  }

  void bind_parameters(const Statement& macro, Arguments& arguments) {
    if (macro.uses_caller) scopes_.set("caller", arguments.take_named("caller").value_or(Undefined{Text("caller")}));
    for (const Expression& parameter : macro.expressions) {
      std::optional<Value> value = arguments.take_optional(parameter.name.view());
      if (!value) value = parameter.operands.empty() ? Undefined{parameter.name} : evaluate(parameter.operands[0]);
      scopes_.set(parameter.name.view(), *std::move(value));
    }
    if (macro.uses_varargs && !has_parameter(macro, "varargs")) scopes_.set("varargs", arguments.take_all_positional());
    if (macro.uses_kwargs && !has_parameter(macro, "kwargs")) scopes_.set("kwargs", arguments.take_all_named());
  }

  static bool has_parameter(const Statement& macro, std::string_view name) {
    return std::ranges::any_of(macro.expressions, [&](const Expression& known) { return known.name.view() == name; });
  }

  Value call_with_block(const Statement& statement) {
    const Value function = evaluate(statement.expressions[0].operands[0]);
    Arguments arguments = evaluate_arguments(statement.expressions[0]);
    arguments.add(Text("caller"), make_macro(statement.bodies[0][0]));
    return function.call(arguments);
  }

  // Expressions

  /// A fault leaves line_ at the innermost expression.
  Value evaluate(const Expression& expression) {
    const Descent descent = descend();
    const int outer_line = std::exchange(line_, expression.line);
    Value value = evaluate_node(expression);
    line_ = outer_line;
    return value;
  }

  Value evaluate_node(const Expression& expression) {
    switch (expression.kind) {
      case Expression::Kind::constant: return expression.constant;
      case Expression::Kind::variable: return look_up(expression.name);
      case Expression::Kind::captured: return std::exchange(captured_, {});
      case Expression::Kind::list:
      case Expression::Kind::tuple:
      case Expression::Kind::dict: return evaluate_container(expression);
      default: return evaluate_operation(expression);
    }
  }

  /// The kinds that begin with the value of their first operand.
  Value evaluate_operation(const Expression& expression) {
    using Kind = Expression::Kind;
    const std::vector<Expression>& operands = expression.operands;
    Value first = evaluate(operands[0]);
    switch (expression.kind) {
      case Kind::attribute: return get_attribute(first, expression.name);
      case Kind::item: return get_item(first, evaluate(operands[1]));
      case Kind::slice: return evaluate_slice(first, operands);
      case Kind::call:
      case Kind::filter:
      case Kind::test: return evaluate_call(first, expression);
      case Kind::sign:
        if (!first.is_number()) first.refuse_as("a number");
        return operate(Operator::multiply, first, expression.constant);
      case Kind::logical_not: return !first.is_true();
      case Kind::logical_and: return first.is_true() ? evaluate(operands[1]) : first;
      case Kind::logical_or: return first.is_true() ? first : evaluate(operands[1]);
      case Kind::binary: return operate(expression.operators[0], first, evaluate(operands[1]));
      case Kind::comparison: return evaluate_chain(std::move(first), expression);
      case Kind::conditional: return evaluate(operands[first.is_true() ? 1 : 2]);
      default: return first;
    }
  }

  Value look_up(const Text& name) const {
    const Value* value = scopes_.find(name.view());
    if (value == nullptr) value = variables_->find(name.view());
    if (value == nullptr) value = globals_.find(name.view());
    return value != nullptr ? *value : Undefined{name};
  }

  Value evaluate_container(const Expression& expression) {
    Sequence items(expression.kind == Expression::Kind::tuple ? Sequence::Kind::tuple : Sequence::Kind::list);
    for (const Expression& operand : expression.operands) items.push_back(evaluate(operand));
    if (expression.kind != Expression::Kind::dict) return items;
    auto dict = std::make_shared<Dict>();
    for (size_t i = 0; i < items.size(); i += 2) dict->set(items[i], items[i + 1]);
    return DictPointer(dict);
  }

  Value evaluate_slice(const Value& sliced, const std::vector<Expression>& operands) {
    const Value start = evaluate(operands[1]);
    const Value stop = evaluate(operands[2]);
    return get_slice(sliced, start, stop, evaluate(operands[3]));
  }

  bool evaluate_chain(Value left, const Expression& chain) {
    for (size_t i = 0; i < chain.operators.size(); ++i) {
      Value right = evaluate(chain.operands[i + 1]);
      if (!operate(chain.operators[i], left, right).is_true()) return false;
      left = std::move(right);
    }
    return true;
  }

  Value evaluate_call(const Value& first, const Expression& call) {
    Arguments arguments = evaluate_arguments(call);
    if (call.kind == Expression::Kind::call) return first.call(arguments);
    if (call.kind == Expression::Kind::filter) return apply_filter(call.name.view(), first, std::move(arguments));
    return passes_test(call.name.view(), first, std::move(arguments));
  }

  Arguments evaluate_arguments(const Expression& call) {
    Arguments arguments;
    for (const Expression& argument : std::span(call.operands).subspan(1)) {
      Value value = evaluate(argument);
      if (argument.kind != Expression::Kind::named) {
        arguments.add(std::move(value));
      } else if (argument.name.view() == "*") {
        for (Value item : value.items()) arguments.add(std::move(item));
      } else if (argument.name.view() == "**") {
        for (const auto& [name, item] : value.dict().entries()) arguments.add(name.text(), item);
      } else {
        arguments.add(argument.name, std::move(value));
      }
    }
    return arguments;
  }

  const Dict* variables_;
  Globals globals_;
  Scopes scopes_;
  Text captured_;
  int depth_ = 0;
  int line_ = 0;
};

}  // namespace

Text interpret(const Body& body, const Dict& variables, std::time_t now) {
  return Interpreter(variables, now).run(body);
}

}  // namespace lanefold::jinja
