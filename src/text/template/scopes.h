#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "text/template/value.h"

namespace lanefold::jinja {

/// The variables that a template has set. Scopes open and close as a stack, but each looks names up through its
/// parent, which for a macro is where it was defined.
class Scopes {
 public:
  /// Names a scope, and can tell when that scope has ended.
  struct Handle {
    size_t index;
    size_t serial;
  };

  /// Keeps a scope open for as long as it lives.
  class Inner {
   public:
    explicit Inner(Scopes& scopes) : Inner(scopes, scopes.current()) {}
    Inner(Scopes& scopes, Handle parent);
    Inner(const Inner&) = delete;
    Inner& operator=(const Inner&) = delete;
    ~Inner() { scopes_->stack_.pop_back(); }

   private:
    Scopes* scopes_;
  };

  Handle current() const { return {stack_.size() - 1, stack_.back().serial}; }

  const Value* find(std::string_view name) const;

  /// `name` must outlive the scope.
  void set(std::string_view name, Value value);

 private:
  struct Scope {
    size_t parent = 0;
    size_t serial = 0;
    std::vector<std::pair<std::string_view, Value>> variables;
  };

  std::vector<Scope> stack_ = std::vector<Scope>(1);
  size_t opened_ = 0;
};

}  // namespace lanefold::jinja
