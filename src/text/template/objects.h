#pragma once

#include <ctime>

#include "text/template/arguments.h"

// What Jinja and transformers put in reach of every template.
namespace lanefold::jinja {

/// The one value that can be changed, and so the one way for a loop to leave anything behind.
class Namespace final : public Object {
 public:
  Namespace() : Object("namespace") {}

  Value attribute(const Text& name) override;
  void set(const Value& name, Value value) { attributes_.set(name, std::move(value)); }
  void clear() { attributes_.clear(); }

 private:
  Dict attributes_;
};

/// The variable `loop`. A loop's condition is tried on an item only once that item is needed, as in Jinja, since the
/// body may have changed what the condition reads.
class Loop final : public Object {
 public:
  using Condition = std::function<bool(const Value&)>;

  Loop(Sequence items, Condition condition)
      : Object("loop", items.depth()), items_(std::move(items)), condition_(std::move(condition)) {}

  std::optional<Value> advance();
  Value attribute(const Text& name) override;

  /// Lets go of the condition, whose scope is ending.
  void finish() { tried_ = items_.size(); }

 private:
  bool reaches(size_t index);
  Value item_at(size_t index) { return reaches(index) ? items_[accepted_[index]] : Value(); }
  size_t length();

  Sequence items_;
  Condition condition_;
  std::vector<uint32_t> accepted_;  // indexes into items_
  size_t tried_ = 0;
  size_t started_ = 0;  // the iterations so far, with the current one
};

/// The global functions of one rendering.
class Globals {
 public:
  explicit Globals(std::time_t now);
  Globals(const Globals&) = delete;
  Globals& operator=(const Globals&) = delete;
  ~Globals();

  const Value* find(std::string_view name) const { return functions_.find(name); }

 private:
  Dict functions_;
  /// Namespaces can hold each other, in a ring or in a chain of any length, so they are emptied from here.
  std::vector<std::shared_ptr<Namespace>> namespaces_;
};

}  // namespace lanefold::jinja
