#include "text/template/value.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "text/template/arguments.h"
#include "text/template/unicode.h"

namespace lanefold::jinja {
namespace {

int depth_around(int inner) {
  check_depth(inner + 1, kMaxValueDepth, "values");
  return inner + 1;
}

class Function final : public Object {
 public:
  Function(std::function<Value(Arguments&)> body, int depth) : Object("function", depth), body_(std::move(body)) {}

  Value call(Arguments& arguments) override { return body_(arguments); }

 private:
  std::function<Value(Arguments&)> body_;
};

Sequence characters_of(const Text& text) {
  Sequence characters;
  for (size_t offset = 0; offset < text.size();) {
    const size_t end = character_at(text.view(), offset).end;
    characters.push_back(text.part(std::exchange(offset, end), end));
  }
  return characters;
}

bool equal_dicts(const Dict& left, const Dict& right) {
  return left.entries().size() == right.entries().size() &&
         std::ranges::all_of(left.entries(), [&](const Dict::Entry& entry) {
           const Value* other = right.find(entry.first);
           return other != nullptr && equal(entry.second, *other);
         });
}

size_t common_prefix(const Sequence& left, const Sequence& right) {
  size_t count = 0;
  while (count < left.size() && count < right.size() && equal(left[count], right[count])) ++count;
  return count;
}

int compare_texts(const Text& left, const Text& right) {
  spend_on_bytes(std::min(left.size(), right.size()));
  return left.view().compare(right.view());  // UTF-8 sorts as its code points do
}

}  // namespace

struct Sequence::Buffer {
  Allocation allocation;
  std::vector<Value> items;
  int depth = 1;
  size_t consumed = 0;
};

Value Sequence::Iterator::operator*() const { return (*sequence)[index]; }

Sequence Sequence::of(std::initializer_list<Value> items, Sequence::Kind kind) {
  Sequence sequence(kind);
  for (const Value& item : items) sequence.push_back(item);
  return sequence;
}

Sequence Sequence::as(Sequence::Kind kind) const {
  Sequence same = *this;
  same.kind_ = kind;
  return same;
}

int Sequence::depth() const { return buffer_ ? buffer_->depth : 1; }

Value Sequence::operator[](size_t index) const {
  spend();
  return buffer_->items[index];
}

void Sequence::push_back(Value item) {
  const int new_depth = std::max(depth(), depth_around(item.depth()));
  // A shared buffer must keep its depth: its holders have counted on it, and so it can never come to hold itself.
  if (!buffer_ || buffer_->items.size() != size_ || (buffer_.use_count() > 1 && new_depth != depth())) {
    auto copy = std::make_shared<Buffer>();
    copy->allocation.grow(size_ * sizeof(Value));
    for (Value kept : *this) copy->items.push_back(std::move(kept));
    buffer_ = std::move(copy);
  }
  buffer_->allocation.grow(sizeof(Value));
  buffer_->items.push_back(std::move(item));
  buffer_->depth = new_depth;
  ++size_;
}

Sequence Sequence::reversed() const {
  Sequence result;
  for (size_t index = size_; index-- > 0;) result.push_back((*this)[index]);
  return result;
}

Sequence Sequence::consume(size_t at_most) const {
  Sequence taken;
  while (!empty() && buffer_->consumed < size_ && taken.size() < at_most) taken.push_back((*this)[buffer_->consumed++]);
  return taken;
}

Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

bool Value::is_true() const {
  if (is<Undefined>() || is<None>()) return false;
  if (is_number()) return number() != 0;
  if (is<Text>()) return !text().empty();
  if (const auto* sequence = get_if<Sequence>())
    return sequence->kind() == Sequence::Kind::generator || !sequence->empty();
  return is<ObjectPointer>() || !dict().entries().empty();
}

int64_t Value::integer() const {
  if (const auto* truth = get_if<bool>()) return *truth ? 1 : 0;
  if (is<uint64_t>()) lack("arithmetic on integers past 64 bits");
  if (!is<int64_t>()) refuse_as("an integer");
  return std::get<int64_t>(content_);
}

int64_t Value::truncated() const {
  if (!is<double>()) return integer();
  if (std::isnan(number()) || std::abs(number()) >= 0x1p63) refuse("{} does not fit an integer of 64 bits", number());
  return static_cast<int64_t>(number());
}

double Value::number() const {
  if (is_integer()) return static_cast<double>(integer());
  if (const auto* large = get_if<uint64_t>()) return static_cast<double>(*large);
  if (!is<double>()) refuse_as("a number");
  return std::get<double>(content_);
}

const Text& Value::text() const {
  if (!is<Text>()) refuse_as("a string");
  return std::get<Text>(content_);
}

const Dict& Value::dict() const {
  if (!is<DictPointer>()) refuse_as("a dict");
  return *std::get<DictPointer>(content_);
}

Sequence Value::items() const {
  if (const auto* sequence = get_if<Sequence>()) {
    return sequence->kind() == Sequence::Kind::generator ? sequence->consume(SIZE_MAX) : *sequence;
  }
  if (is<Text>()) return characters_of(text());
  if (is<DictPointer>()) return dict().view(Sequence::Kind::dict_keys);
  if (!is<Undefined>()) refuse_as("something to loop over");
  return Sequence();
}

size_t Value::length() const {
  if (const auto* sequence = get_if<Sequence>(); sequence != nullptr && sequence->kind() != Sequence::Kind::generator) {
    return sequence->size();
  }
  if (is<Text>()) return count_characters(text().view());
  if (is<DictPointer>()) return dict().entries().size();
  if (!is<Undefined>()) refuse_as("something with a length");
  return 0;
}

Value Value::call(Arguments& arguments) const {
  if (!is<ObjectPointer>()) refuse_as("a function");
  Value result = std::get<ObjectPointer>(content_)->call(arguments);
  arguments.expect_all_taken();
  return result;
}

int Value::depth() const {
  if (const auto* sequence = get_if<Sequence>()) return sequence->depth();
  if (const auto* object = get_if<ObjectPointer>()) return (*object)->depth();
  return is<DictPointer>() ? dict().depth() : 0;
}

std::string_view Value::type_name() const {
  static constexpr std::array kSequences{"list",        "tuple",      "range",    "dict_keys",
                                         "dict_values", "dict_items", "generator"};
  static constexpr std::array kOthers{"undefined", "none", "bool", "int", "int", "float", "string", "", "dict"};
  if (const auto* sequence = get_if<Sequence>()) return kSequences.at(static_cast<size_t>(sequence->kind()));
  if (const auto* object = get_if<ObjectPointer>()) return (*object)->type_name();
  return kOthers.at(content_.index());
}

void Value::refuse_as(std::string_view wanted) const {
  const auto* undefined = get_if<Undefined>();
  if (undefined != nullptr && !undefined->name.empty()) refuse("'{:.100}' is undefined", undefined->name.view());
  refuse("expected {}, not {}", wanted, type_name());
}

std::optional<size_t> Dict::place_of(std::string_view key) const {
  spend_on_bytes(key.size());
  const auto place = string_places_.find(key);
  return place == string_places_.end() ? std::nullopt : std::optional(place->second);
}

std::optional<size_t> Dict::place_of(const Value& key) const {
  if (key.is<Text>()) return place_of(key.text().view());
  for (size_t place = 0; place < entries_.size(); ++place) {
    if (equal(entries_[place].first, key)) return place;
  }
  return std::nullopt;
}

const Value* Dict::find(const Value& key) const {
  const std::optional<size_t> place = place_of(key);
  return place ? &entries_[*place].second : nullptr;
}

const Value* Dict::find(std::string_view key) const {
  const std::optional<size_t> place = place_of(key);
  return place ? &entries_[*place].second : nullptr;
}

void Dict::check_key(const Value& key) {
  if (key.is<DictPointer>() || key.is_a(Sequence::Kind::list)) key.refuse_as("a key");
}

void Dict::set(const Value& key, Value value) {
  check_key(key);
  depth_ = std::max(depth_, depth_around(std::max(key.depth(), value.depth())));
  if (const std::optional<size_t> place = place_of(key)) {
    entries_[*place].second = std::move(value);
    return;
  }
  allocation_.grow(2 * sizeof(Entry) + (key.is<Text>() ? key.text().size() : 0));  // the entry and its index node
  if (key.is<Text>()) string_places_.emplace(key.text().view(), entries_.size());
  entries_.emplace_back(key, std::move(value));
}

void Dict::clear() noexcept {
  entries_.clear();
  string_places_.clear();
}

Sequence Dict::view(Sequence::Kind kind) const {
  Sequence items(kind);
  for (const auto& [key, value] : entries_) {
    if (kind == Sequence::Kind::dict_items) {
      items.push_back(Sequence::of({key, value}, Sequence::Kind::tuple));
    } else {
      items.push_back(kind == Sequence::Kind::dict_keys ? key : value);
    }
  }
  return items;
}

Object::Object(std::string_view type_name, int depth) : type_name_(type_name), depth_(depth_around(depth)) {}

Value Object::call(Arguments& /*arguments*/) { refuse("a {} cannot be called", type_name_); }

Value make_function(std::function<Value(Arguments&)> body, int depth) {
  return ObjectPointer(std::make_shared<Function>(std::move(body), depth));
}

bool equal(const Value& left, const Value& right) {
  spend();
  if (left.is_integer() && right.is_integer()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.number() == right.number();
  if (left.is<Text>() && right.is<Text>()) return compare_texts(left.text(), right.text()) == 0;
  if (left.type_name() != right.type_name()) return false;
  if (left.is<DictPointer>()) return equal_dicts(left.dict(), right.dict());
  if (const auto* sequence = left.get_if<Sequence>()) {
    const Sequence& other = *right.get_if<Sequence>();
    return sequence->size() == other.size() && common_prefix(*sequence, other) == other.size();
  }
  return !left.is<ObjectPointer>() || *left.get_if<ObjectPointer>() == *right.get_if<ObjectPointer>();
}

bool less(const Value& left, const Value& right) {
  spend();
  if (left.is_integer() && right.is_integer()) return left.integer() < right.integer();
  if (left.is_number()) return left.number() < right.number();
  if (left.is<Text>()) return compare_texts(left.text(), right.text()) < 0;
  if (!left.is_list_or_tuple()) left.refuse_as("something with an order");
  if (right.type_name() != left.type_name()) right.refuse_as(formatted("a {}", left.type_name()));
  const Sequence first = left.items();
  const Sequence second = right.items();
  const size_t place = common_prefix(first, second);
  return place < second.size() && (place == first.size() || less(first[place], second[place]));
}

}  // namespace lanefold::jinja
