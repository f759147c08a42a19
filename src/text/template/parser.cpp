#include "text/template/parser.h"

#include <algorithm>

#include "base/sizes.h"
#include "text/template/expression_parser.h"

namespace lanefold::jinja {
namespace {

void check_target(const Expression& target) {
  if (target.kind == Expression::Kind::variable) return;
  if (target.kind != Expression::Kind::tuple) refuse("only names can be assigned to");
  std::ranges::for_each(target.operands, check_target);
}

class Parser {
 public:
  explicit Parser(std::span<const Token> tokens) : input_(tokens) {}

  Body run() {
    try {
      return statements_until({});
    } catch (Fault& fault) {
      fault.line = input_.peek().line;
      throw;
    }
  }

 private:
  /// Stops at the name of the first tag that is among `closers`, the last of which is the one to ask for.
  Body statements_until(std::initializer_list<std::string_view> closers) {
    Body body;
    while (input_.peek().kind != Token::Kind::end) {
      const Token& token = input_.next();
      Statement statement{.line = token.line};
      if (token.kind == Token::Kind::data) {
        statement.expressions.push_back({.line = token.line, .constant = Text(token.text)});
      } else if (token.kind == Token::Kind::output_begin) {
        statement.expressions.push_back(expressions());
        input_.expect(Token::Kind::output_end, "'}}'");
      } else {
        if (std::ranges::any_of(closers, [&](std::string_view closer) { return input_.at(closer); })) return body;
        read_block(statement);
        input_.expect(Token::Kind::block_end, "'%}'");
      }
      body.push_back(std::move(statement));
    }
    if (closers.size() > 0) input_.unexpected(formatted("'{}'", *std::rbegin(closers)));
    return body;
  }

  /// From the end of the opening tag.
  Body body_until(std::initializer_list<std::string_view> closers) {
    const Descent descent = input_.descend();
    input_.skip(":");
    input_.expect(Token::Kind::block_end, "'%}'");
    return statements_until(closers);
  }

  Body closed_body(std::string_view closer) {
    Body body = body_until({closer});
    input_.next();
    return body;
  }

  /// Jinja makes a function of such a body, so `break` cannot leave it.
  Body function_body(std::string_view closer) {
    const int outer_loops = std::exchange(open_loops_, 0);
    Body body = closed_body(closer);
    open_loops_ = outer_loops;
    return body;
  }

  Expression expressions() { return input_.tuple_of(&ExpressionParser::expression); }

  Expression target() {
    Expression names = input_.tuple_of(&ExpressionParser::primary);
    check_target(names);
    return names;
  }

  void read_block(Statement& statement) {
    const std::string& tag = input_.expect(Token::Kind::name, "the name of a tag").text;
    if (tag == "if") return read_if(statement);
    if (tag == "for") return read_for(statement);
    if (tag == "set") return read_set(statement);
    if (tag == "with") return read_with(statement);
    if (tag == "filter") return read_filter(statement);
    if (tag == "macro") return read_macro(statement);
    if (tag == "call") return read_call(statement);
    if (tag == "generation") {  // marks what the assistant said, for training; here it is only a scope
      statement.kind = Statement::Kind::with;
      statement.bodies.push_back(function_body("endgeneration"));
    } else if (tag == "break" || tag == "continue") {
      if (open_loops_ == 0) refuse("'{}' is outside a loop", tag);
      statement.kind = tag == "break" ? Statement::Kind::break_loop : Statement::Kind::continue_loop;
    } else if (tag.starts_with("end") || tag == "else" || tag == "elif") {
      refuse("'{}' belongs to no open block", tag);
    } else {
      lack(formatted("the tag '{}'", tag));
    }
  }

  void read_if(Statement& statement) {
    statement.kind = Statement::Kind::branch;
    for (bool more = true; more; more = input_.skip("elif")) {
      statement.expressions.push_back(input_.tuple_of(&ExpressionParser::disjunction));
      statement.bodies.push_back(body_until({"elif", "else", "endif"}));
    }
    if (input_.next().text == "else") statement.bodies.push_back(closed_body("endif"));
  }

  void read_for(Statement& statement) {
    statement.kind = Statement::Kind::loop;
    statement.expressions.push_back(target());
    input_.expect("in");
    statement.expressions.push_back(input_.tuple_of(&ExpressionParser::disjunction));
    if (input_.skip("if")) statement.expressions.push_back(input_.expression());
    if (input_.at("recursive")) lack("a recursive loop");
    ++open_loops_;
    statement.bodies.push_back(body_until({"else", "endfor"}));
    --open_loops_;
    statement.bodies.push_back(input_.next().text == "else" ? closed_body("endfor") : Body());
  }

  void read_set(Statement& statement) {
    statement.kind = Statement::Kind::assign;
    Expression place = target();
    if (place.kind == Expression::Kind::variable && input_.skip(".")) {
      Expression attribute =
          input_.node(Expression::Kind::attribute, input_.expect(Token::Kind::name, "an attribute").text);
      ExpressionParser::attach(attribute, std::move(place));
      place = std::move(attribute);
    }
    statement.expressions.push_back(std::move(place));
    if (input_.skip("=")) {
      statement.expressions.push_back(expressions());
    } else {
      statement.expressions.push_back(more_filters(input_.node(Expression::Kind::captured)));
      statement.bodies.push_back(closed_body("endset"));
    }
  }

  Expression more_filters(Expression value) {
    while (input_.skip("|")) value = input_.filter(std::move(value));
    return value;
  }

  void read_filter(Statement& statement) {
    statement.kind = Statement::Kind::filter;
    statement.expressions.push_back(more_filters(input_.filter(input_.node(Expression::Kind::captured))));
    statement.bodies.push_back(closed_body("endfilter"));
  }

  void read_with(Statement& statement) {
    statement.kind = Statement::Kind::with;
    while (input_.peek().kind != Token::Kind::block_end) {
      if (!statement.expressions.empty()) input_.expect(",");
      statement.expressions.push_back(target());
      input_.expect("=");
      statement.expressions.push_back(input_.expression());
    }
    statement.bodies.push_back(closed_body("endwith"));
  }

  void read_macro(Statement& statement) {
    statement.name = Text(input_.expect(Token::Kind::name, "the name of the macro").text);
    statement.expressions = input_.parameters();
    read_macro_body(statement, "endmacro");
  }

  void read_macro_body(Statement& macro, std::string_view closer) {
    macro.kind = Statement::Kind::macro;
    const Token* first = &input_.peek();
    macro.bodies.push_back(function_body(closer));
    for (const Token& token : std::span(first, &input_.peek())) {
      if (token.kind != Token::Kind::name) continue;
      macro.uses_varargs = macro.uses_varargs || token.text == "varargs";
      macro.uses_kwargs = macro.uses_kwargs || token.text == "kwargs";
      macro.uses_caller = macro.uses_caller || token.text == "caller";
    }
  }

  void read_call(Statement& statement) {
    statement.kind = Statement::Kind::call;
    Statement& caller = statement.bodies.emplace_back().emplace_back(Statement{.line = statement.line});
    if (input_.at("(")) caller.expressions = input_.parameters();
    statement.expressions.push_back(input_.expression());
    if (statement.expressions[0].kind != Expression::Kind::call) input_.unexpected("a call");
    read_macro_body(caller, "endcall");
  }

  ExpressionParser input_;
  int open_loops_ = 0;
};

}  // namespace

Body parse(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    refuse("its {} bytes are more than the limit of {}", with_commas(source.size()), in_binary_units(kMaxSourceBytes));
  }
  return Parser(tokenize(source)).run();
}

}  // namespace lanefold::jinja
