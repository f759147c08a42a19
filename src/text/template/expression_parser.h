#pragma once

#include <span>
#include <string_view>

#include "text/template/lexer.h"
#include "text/template/syntax.h"

namespace lanefold::jinja {

/// A cursor over tokens that reads expressions, by recursive descent with Jinja's precedence.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::span<const Token> tokens) : tokens_(tokens) {}

  const Token& peek(size_t ahead = 0) const;
  const Token& next();

  /// These take a name or a symbol.
  bool at(std::string_view word, size_t ahead = 0) const;
  bool skip(std::string_view word);
  void expect(std::string_view word);

  const Token& expect(Token::Kind kind, std::string_view description);
  [[noreturn]] void unexpected(std::string_view wanted) const;

  /// Guards one level of nesting, of a block or of an expression.
  Descent descend() { return {depth_, kMaxSyntaxDepth, "blocks and brackets"}; }

  Expression expression();
  Expression disjunction();  // an expression that stops before `if`
  Expression primary();

  /// One element, or a tuple of them if there is a comma.
  Expression tuple_of(Expression (ExpressionParser::*element)());

  /// From the name of a filter on.
  Expression filter(Expression value);

  /// The parameters of a macro, with their brackets.
  std::vector<Expression> parameters();

  Expression node(Expression::Kind kind, std::string_view name = {}) const;
  static void attach(Expression& parent, Expression operand);

 private:
  Expression constant(Value value) const;
  Expression around(Expression::Kind kind, Expression operand, std::string_view name = {}) const;
  void comma_separated(std::string_view closer, const std::function<void()>& element);

  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression binary(int level);
  Expression signed_value();
  Expression filters_and_tests(Expression value);
  Expression test(Expression value);
  Expression postfix(Expression value);
  Expression subscript(Expression value);
  Expression with_arguments(Expression call);
  Expression bracketed();
  Expression number();

  std::span<const Token> tokens_;
  size_t place_ = 0;
  int depth_ = 0;
};

}  // namespace lanefold::jinja
