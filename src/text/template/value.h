#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "text/template/budget.h"
#include "text/template/fault.h"
#include "text/template/text.h"

// Python's values, as a template sees them. Only a namespace can be changed.
namespace lanefold::jinja {

class Arguments;
class Value;

struct Undefined {
  Text name;  // what was looked up, for the error when the value is used
};

struct None {};

/// Shares a buffer that grows in place, as Text does.
class Sequence {
 public:
  /// They differ in how they print and in what they allow.
  enum class Kind : uint8_t { list, tuple, range, dict_keys, dict_values, dict_items, generator };

  /// Goes by index, so it survives the buffer's growth.
  struct Iterator {
    const Sequence* sequence;
    size_t index;

    Value operator*() const;
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };

  explicit Sequence(Kind kind = Kind::list) : kind_(kind) {}
  static Sequence of(std::initializer_list<Value> items, Kind kind = Kind::list);

  Kind kind() const { return kind_; }
  Sequence as(Kind kind) const;

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int depth() const;
  Value operator[](size_t index) const;
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size_}; }

  void push_back(Value item);
  Sequence reversed() const;

  /// A generator gives each item once, to whichever copy asks first.
  Sequence consume(size_t at_most) const;

 private:
  struct Buffer;

  std::shared_ptr<Buffer> buffer_;
  uint32_t size_ = 0;
  Kind kind_;
};

class Dict;
class Object;
using DictPointer = std::shared_ptr<const Dict>;
using ObjectPointer = std::shared_ptr<Object>;

class Value {
 public:
  /// uint64_t is only for JSON's integers past int64_t, which schemas use as bounds.
  using Variant =
      std::variant<Undefined, None, bool, int64_t, uint64_t, double, Text, Sequence, DictPointer, ObjectPointer>;

  Value() = default;
  template <class T>
    requires std::is_convertible_v<T, Variant>
  Value(T content) : content_(std::move(content)) {}  // NOLINT(google-explicit-constructor)

  // Out of line, so that the variant's code for them is not compiled again at every use.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  static Value count(size_t number) { return static_cast<int64_t>(number); }

  template <class T>
  bool is() const {
    return std::holds_alternative<T>(content_);
  }
  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&content_);
  }

  bool is_integer() const { return is<int64_t>() || is<bool>(); }
  bool is_number() const { return is_integer() || is<uint64_t>() || is<double>(); }
  bool is_a(Sequence::Kind kind) const { return is<Sequence>() && get_if<Sequence>()->kind() == kind; }
  bool is_list_or_tuple() const { return is_a(Sequence::Kind::list) || is_a(Sequence::Kind::tuple); }
  bool has_indexes() const { return is<Text>() || is_list_or_tuple() || is_a(Sequence::Kind::range); }
  bool is_true() const;

  /// Each refuses a value of another type.
  int64_t integer() const;
  int64_t truncated() const;  // takes a float too
  double number() const;
  const Text& text() const;
  const Dict& dict() const;

  /// What a `for` loop goes through.
  Sequence items() const;
  size_t length() const;
  Value call(Arguments& arguments) const;

  /// How many containers lie inside each other. Bounding it bounds every recursion over a value, destruction too.
  int depth() const;

  std::string_view type_name() const;

  /// Refuses with "expected `wanted`, not ...", or with the name of what is undefined.
  [[noreturn]] void refuse_as(std::string_view wanted) const;

 private:
  Variant content_;
};

/// Keeps its keys in the order of their first insertion.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  const std::vector<Entry>& entries() const { return entries_; }
  int depth() const { return depth_; }

  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;
  void set(const Value& key, Value value);
  void clear() noexcept;
  static void check_key(const Value& key);

  /// `kind` is one of the three dict views.
  Sequence view(Sequence::Kind kind) const;

 private:
  std::optional<size_t> place_of(const Value& key) const;
  std::optional<size_t> place_of(std::string_view key) const;

  Allocation allocation_;
  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> string_places_;
  int depth_ = 1;
};

/// A function, a namespace or a loop: known by what it does, and never printed.
class Object {
 public:
  explicit Object(std::string_view type_name, int depth = 0);
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  std::string_view type_name() const { return type_name_; }
  int depth() const { return depth_; }

  virtual Value attribute(const Text& name) { return Undefined{name}; }
  virtual Value call(Arguments& arguments);

 private:
  Allocation allocation_;
  std::string_view type_name_;
  int depth_;
};

/// `depth` is that of the deepest value that `body` holds on to.
Value make_function(std::function<Value(Arguments&)> body, int depth = 0);

/// Python's == and <.
bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);

}  // namespace lanefold::jinja
