#include "text/template/scopes.h"

namespace lanefold::jinja {
namespace {

constexpr size_t kNamesPerStep = 8;

}  // namespace

Scopes::Inner::Inner(Scopes& scopes, Handle parent) : scopes_(&scopes) {
  if (parent.index >= scopes.stack_.size() || scopes.stack_[parent.index].serial != parent.serial) {
    lack("calling a macro after the end of the block that defined it");
  }
  scopes.stack_.push_back({.parent = parent.index, .serial = ++scopes.opened_});
}

const Value* Scopes::find(std::string_view name) const {
  for (size_t index = stack_.size() - 1;; index = stack_[index].parent) {
    spend(stack_[index].variables.size() / kNamesPerStep);
    for (const auto& [known, value] : stack_[index].variables) {
      if (known == name) return &value;
    }
    if (index == 0) return nullptr;
  }
}

void Scopes::set(std::string_view name, Value value) {
  auto& variables = stack_.back().variables;
  spend(1 + variables.size() / kNamesPerStep);
  for (auto& [known, old] : variables) {
    if (known == name) {
      old = std::move(value);
      return;
    }
  }
  variables.emplace_back(name, std::move(value));
}

}  // namespace lanefold::jinja
