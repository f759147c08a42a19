#include "text/template/expression_parser.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace lanefold::jinja {
namespace {

struct Spelling {
  std::string_view word;
  Operator operation;
  int level;  // a higher one binds tighter
};

constexpr int kComparisonLevel = 0;
constexpr int kTightestLevel = 4;

constexpr auto kSpellings = std::to_array<Spelling>({
    {"==", Operator::equal, 0},
    {"!=", Operator::not_equal, 0},
    {"<", Operator::less, 0},
    {"<=", Operator::less_equal, 0},
    {">", Operator::greater, 0},
    {">=", Operator::greater_equal, 0},
    {"in", Operator::in, 0},
    {"not", Operator::not_in, 0},
    {"+", Operator::add, 1},
    {"-", Operator::subtract, 1},
    {"~", Operator::concatenate, 2},
    {"*", Operator::multiply, 3},
    {"/", Operator::divide, 3},
    {"//", Operator::floor_divide, 3},
    {"%", Operator::modulo, 3},
    {"**", Operator::power, 4},
});

std::optional<Operator> skip_operator(ExpressionParser& parser, int level) {
  for (const Spelling& spelling : kSpellings) {
    if (spelling.level != level || !parser.skip(spelling.word)) continue;
    if (spelling.operation == Operator::not_in) parser.expect("in");
    return spelling.operation;
  }
  return std::nullopt;
}

std::string describe(const Token& token) {
  switch (token.kind) {
    case Token::Kind::end: return "the end of the template";
    case Token::Kind::output_end:
    case Token::Kind::block_end: return "the end of the tag";
    default: return formatted("'{:.40}'", token.text);
  }
}

template <class Number>
Number read_literal(std::string_view digits) {
  Number number = 0;
  if (std::from_chars(digits.begin(), digits.end(), number).ec != std::errc()) refuse("{:.40} is out of range", digits);
  return number;
}

}  // namespace

const Token& ExpressionParser::peek(size_t ahead) const {
  return tokens_[std::min(place_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::next() {
  const Token& token = peek();
  ++place_;
  return token;
}

bool ExpressionParser::at(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) && token.text == word;
}

bool ExpressionParser::skip(std::string_view word) {
  if (!at(word)) return false;
  next();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!skip(word)) unexpected(formatted("'{}'", word));
}

const Token& ExpressionParser::expect(Token::Kind kind, std::string_view description) {
  if (peek().kind != kind) unexpected(description);
  return next();
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  refuse("expected {}, not {}", wanted, describe(peek()));
}

Expression ExpressionParser::node(Expression::Kind kind, std::string_view name) const {
  return {.kind = kind, .line = peek().line, .name = Text(name)};
}

Expression ExpressionParser::constant(Value value) const { return {.line = peek().line, .constant = std::move(value)}; }

Expression ExpressionParser::around(Expression::Kind kind, Expression operand, std::string_view name) const {
  Expression outer = node(kind, name);
  attach(outer, std::move(operand));
  return outer;
}

void ExpressionParser::attach(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  check_depth(parent.height, kMaxExpressionHeight, "the operations of an expression");
  parent.operands.push_back(std::move(operand));
}

void ExpressionParser::comma_separated(std::string_view closer, const std::function<void()>& element) {
  while (!skip(closer)) {
    element();
    if (!skip(",")) return expect(closer);
  }
}

Expression ExpressionParser::tuple_of(Expression (ExpressionParser::*element)()) {
  Expression first = (this->*element)();
  if (!at(",")) return first;
  Expression tuple = around(Expression::Kind::tuple, std::move(first));
  while (skip(",") && !at(")") && peek().kind != Token::Kind::block_end && peek().kind != Token::Kind::output_end) {
    attach(tuple, (this->*element)());
  }
  return tuple;
}

Expression ExpressionParser::expression() {
  const Descent descent = descend();
  Expression value = disjunction();
  while (skip("if")) {
    Expression choice = around(Expression::Kind::conditional, disjunction());
    attach(choice, std::move(value));
    attach(choice, skip("else") ? expression() : constant(Undefined{}));
    value = std::move(choice);
  }
  return value;
}

Expression ExpressionParser::disjunction() {
  Expression value = conjunction();
  while (skip("or")) {
    value = around(Expression::Kind::logical_or, std::move(value));
    attach(value, conjunction());
  }
  return value;
}

Expression ExpressionParser::conjunction() {
  Expression value = negation();
  while (skip("and")) {
    value = around(Expression::Kind::logical_and, std::move(value));
    attach(value, negation());
  }
  return value;
}

Expression ExpressionParser::negation() {
  if (!skip("not")) return comparison();
  const Descent descent = descend();
  return around(Expression::Kind::logical_not, negation());
}

Expression ExpressionParser::comparison() {
  Expression value = binary(kComparisonLevel + 1);
  std::optional<Operator> operation = skip_operator(*this, kComparisonLevel);
  if (operation) value = around(Expression::Kind::comparison, std::move(value));
  for (; operation; operation = skip_operator(*this, kComparisonLevel)) {
    value.operators.push_back(*operation);
    attach(value, binary(kComparisonLevel + 1));
  }
  return value;
}

Expression ExpressionParser::binary(int level) {
  if (level > kTightestLevel) return filters_and_tests(signed_value());
  Expression value = binary(level + 1);
  while (const std::optional<Operator> operation = skip_operator(*this, level)) {
    value = around(Expression::Kind::binary, std::move(value));
    value.operators.push_back(*operation);
    attach(value, binary(level + 1));
  }
  return value;
}

Expression ExpressionParser::signed_value() {
  if (!at("-") && !at("+")) return postfix(primary());
  const Descent descent = descend();
  const int64_t sign = next().text == "-" ? -1 : 1;
  Expression value = around(Expression::Kind::sign, signed_value());
  value.constant = sign;
  return value;
}

Expression ExpressionParser::filters_and_tests(Expression value) {
  while (true) {
    if (skip("|")) {
      value = filter(std::move(value));
    } else if (skip("is")) {
      value = test(std::move(value));
    } else {
      return value;
    }
  }
}

Expression ExpressionParser::filter(Expression value) {
  Expression call = around(Expression::Kind::filter, std::move(value), expect(Token::Kind::name, "a filter").text);
  if (at("(")) return with_arguments(std::move(call));
  return call;
}

Expression ExpressionParser::test(Expression value) {
  const bool negated = skip("not");
  Expression call = around(Expression::Kind::test, std::move(value), expect(Token::Kind::name, "a test").text);
  const Token::Kind ahead = peek().kind;
  const bool at_name = ahead == Token::Kind::name && !at("else") && !at("or") && !at("and");
  const bool at_literal = ahead == Token::Kind::string || ahead == Token::Kind::integer || ahead == Token::Kind::real;
  if (at("(")) {
    call = with_arguments(std::move(call));
  } else if (at_name || at_literal || at("[") || at("{")) {  // one argument needs no brackets
    attach(call, postfix(primary()));
  }
  if (negated) return around(Expression::Kind::logical_not, std::move(call));
  return call;
}

Expression ExpressionParser::postfix(Expression value) {
  while (true) {
    if (at("(")) {
      value = with_arguments(around(Expression::Kind::call, std::move(value)));
    } else if (skip("[")) {
      value = subscript(std::move(value));
      expect("]");
    } else if (!skip(".")) {
      return value;
    } else if (peek().kind == Token::Kind::integer) {
      value = around(Expression::Kind::item, std::move(value));
      attach(value, number());
    } else {
      value = around(Expression::Kind::attribute, std::move(value), expect(Token::Kind::name, "an attribute").text);
    }
  }
}

Expression ExpressionParser::subscript(Expression value) {
  const auto bound = [&] { return at(":") || at("]") ? constant(None{}) : expression(); };
  Expression access = around(Expression::Kind::item, std::move(value));
  attach(access, at("]") ? expression() : bound());
  if (skip(":")) {
    access.kind = Expression::Kind::slice;
    attach(access, bound());
    attach(access, skip(":") ? bound() : constant(None{}));
  }
  return access;
}

Expression ExpressionParser::with_arguments(Expression call) {
  expect("(");
  comma_separated(")", [&] {
    if (at("*") || at("**") || (peek().kind == Token::Kind::name && at("=", 1))) {
      const std::string_view name = next().text;
      if (!name.starts_with('*')) expect("=");
      return attach(call, around(Expression::Kind::named, expression(), name));
    }
    if (call.operands.back().kind == Expression::Kind::named) unexpected("a named argument");
    attach(call, expression());
  });
  return call;
}

std::vector<Expression> ExpressionParser::parameters() {
  std::vector<Expression> list;
  expect("(");
  comma_separated(")", [&] {
    Expression parameter = node(Expression::Kind::named, expect(Token::Kind::name, "a parameter").text);
    if (at("=") || (!list.empty() && !list.back().operands.empty())) {
      expect("=");
      attach(parameter, expression());
    }
    list.push_back(std::move(parameter));
  });
  return list;
}

Expression ExpressionParser::primary() {
  if (skip("true") || skip("True")) return constant(true);
  if (skip("false") || skip("False")) return constant(false);
  if (skip("none") || skip("None")) return constant(None{});
  if (peek().kind == Token::Kind::name) return node(Expression::Kind::variable, next().text);
  if (peek().kind == Token::Kind::integer || peek().kind == Token::Kind::real) return number();
  if (peek().kind != Token::Kind::string) return bracketed();
  std::string text;
  while (peek().kind == Token::Kind::string) text += next().text;
  return constant(Text(text));
}

Expression ExpressionParser::number() {
  const Token& token = next();
  if (token.kind == Token::Kind::real) return constant(read_literal<double>(token.text));
  return constant(read_literal<int64_t>(token.text));
}

Expression ExpressionParser::bracketed() {
  Expression value = node(Expression::Kind::tuple);
  if (skip("(")) {
    if (!at(")")) value = tuple_of(&ExpressionParser::expression);
    expect(")");
  } else if (skip("[")) {
    value.kind = Expression::Kind::list;
    comma_separated("]", [&] { attach(value, expression()); });
  } else if (skip("{")) {
    value.kind = Expression::Kind::dict;
    comma_separated("}", [&] {
      attach(value, expression());
      expect(":");
      attach(value, expression());
    });
  } else {
    unexpected("a value");
  }
  return value;
}

}  // namespace lanefold::jinja
