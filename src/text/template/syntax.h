#pragma once

#include <cstdint>
#include <vector>

#include "text/template/operators.h"
#include "text/template/value.h"

namespace lanefold::jinja {

struct Expression {
  /// With each kind, its operands.
  enum class Kind : uint8_t {
    constant,
    variable,
    captured,     // what the body of the enclosing `set` or `filter` block printed
    list,         // the items
    tuple,        // the items
    dict,         // key, value, key, value...
    attribute,    // the object
    item,         // the object, the key
    slice,        // the object, start, stop, step
    call,         // the function, the arguments
    filter,       // the value, the arguments
    test,         // the value, the arguments
    named,        // the value of an argument or the default of a parameter; the name may be * or **
    sign,         // the number, which the constant, 1 or -1, multiplies
    logical_not,  // the value
    logical_and,  // left, right
    logical_or,   // left, right
    binary,       // left, right
    comparison,   // a chain: one more than there are operators
    conditional,  // the condition, the value if true, the value if false
  };

  Kind kind = Kind::constant;
  int line = 0;
  int height = 1;
  Text name;
  Value constant;
  std::vector<Operator> operators;
  std::vector<Expression> operands;
};

struct Statement;
using Body = std::vector<Statement>;

struct Statement {
  /// With each kind, its expressions and then its bodies.
  enum class Kind : uint8_t {
    output,  // the value
    branch,  // the conditions; a body for each, and perhaps one for `else`
    loop,    // the target, the items, perhaps a condition; the body, the one for `else`
    assign,  // the target, the value; perhaps a body to capture
    filter,  // the filters; the body to capture
    with,    // target, value, target, value...; the body
    macro,   // the parameters; the body
    call,    // the call; a body of one macro, which the callee knows as `caller`
    break_loop,
    continue_loop,
  };

  Kind kind = Kind::output;
  int line = 0;
  std::vector<Expression> expressions;
  std::vector<Body> bodies;

  // For a macro. It takes arguments beyond its parameters only if its body speaks of them.
  Text name;
  bool uses_varargs = false;
  bool uses_kwargs = false;
  bool uses_caller = false;
};

}  // namespace lanefold::jinja
