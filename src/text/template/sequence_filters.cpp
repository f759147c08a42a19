#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

#include "text/template/filters.h"
#include "text/template/operators.h"
#include "text/template/predicates.h"
#include "text/template/printing.h"
#include "text/template/string_operations.h"
#include "text/template/unicode.h"

namespace lanefold::jinja {
namespace {

Value key_in_path(const Text& part) {
  int64_t index = 0;
  const std::string_view digits = part.view();
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), index);
  return error == std::errc() && end == digits.end() && index >= 0 ? Value(index) : Value(part);
}

/// `path` is none for the item itself, an index, or names and indexes joined by dots.
Value follow(Value item, const Value& path, const Value& fallback = None{}) {
  if (path.is<None>()) return item;
  for (const Value part : split(to_text(path), Text("."), -1)) {
    item = get_item(item, key_in_path(part.text()));
    if (item.is<Undefined>() && !fallback.is<None>()) item = fallback;
  }
  return item;
}

Value comparison_key(const Value& item, const Value& path, bool case_sensitive) {
  const Value key = follow(item, path);
  return key.is<Text>() && !case_sensitive ? recase(key.text(), Casing::lower) : key;
}

Sequence sorted_by(const Sequence& items, const Sequence& keys, bool reverse) {
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order,
                           [&](size_t a, size_t b) { return less(keys[reverse ? b : a], keys[reverse ? a : b]); });
  Sequence sorted;
  for (const size_t index : order) sorted.push_back(items[index]);
  return sorted;
}

Value sort(const Value& value, Arguments& arguments) {
  const bool reverse = arguments.take("reverse", false).is_true();
  const bool case_sensitive = arguments.take("case_sensitive", false).is_true();
  const Value attribute = arguments.take("attribute", None{});
  const Sequence paths = attribute.is<Text>() ? split(attribute.text(), Text(","), -1) : Sequence::of({attribute});
  const Sequence items = value.items();
  Sequence keys;
  for (const Value item : items) {
    Sequence key;
    for (const Value path : paths) key.push_back(comparison_key(item, path, case_sensitive));
    keys.push_back(key);
  }
  return sorted_by(items, keys, reverse);
}

Value dictsort(const Value& value, Arguments& arguments) {
  const bool case_sensitive = arguments.take("case_sensitive", false).is_true();
  const Text by = arguments.take("by", Text("key")).text();
  const bool reverse = arguments.take("reverse", false).is_true();
  if (by.view() != "key" && by.view() != "value") refuse("dictsort sorts by key or value, not by '{:.100}'", by.view());
  Sequence keys;
  for (const Value key :
       value.dict().view(by.view() == "key" ? Sequence::Kind::dict_keys : Sequence::Kind::dict_values)) {
    keys.push_back(comparison_key(key, None{}, case_sensitive));
  }
  return sorted_by(value.dict().view(Sequence::Kind::dict_items), keys, reverse);
}

Value unique(const Value& value, Arguments& arguments) {
  const bool case_sensitive = arguments.take("case_sensitive", false).is_true();
  const Value path = arguments.take("attribute", None{});
  Dict seen;
  for (const Value item : value.items()) {
    const Value key = comparison_key(item, path, case_sensitive);
    if (seen.find(key) == nullptr) seen.set(key, item);
  }
  return seen.view(Sequence::Kind::dict_values).as(Sequence::Kind::generator);
}

template <Operator kBetter>
Value extreme(const Value& value, Arguments& arguments) {
  const bool case_sensitive = arguments.take("case_sensitive", false).is_true();
  const Value path = arguments.take("attribute", None{});
  Value best;
  std::optional<Value> best_key;
  for (const Value item : value.items()) {
    const Value key = comparison_key(item, path, case_sensitive);
    if (best_key && !operate(kBetter, key, *best_key).is_true()) continue;
    best = item;
    best_key = key;
  }
  return best;
}

Value sum(const Value& value, Arguments& arguments) {
  const Value path = arguments.take("attribute", None{});
  Value total = arguments.take("start", 0);
  for (const Value item : value.items()) total = operate(Operator::add, total, follow(item, path));
  return total;
}

Value joined(const Value& value, Arguments& arguments) {
  const Text separator = to_text(arguments.take("d", Text()));
  const Value path = arguments.take("attribute", None{});
  Sequence texts;
  for (const Value item : value.items()) texts.push_back(to_text(follow(item, path)));
  return join(texts, separator);
}

/// `map` and the selecting filters take anything false, none too, as empty.
Sequence items_if_any(const Value& value) { return value.is_true() ? value.items() : Sequence(); }

Value map(const Value& value, Arguments& arguments) {
  Sequence results(Sequence::Kind::generator);
  if (const std::optional<Value> path = arguments.take_named("attribute")) {
    const Value fallback = arguments.take_named("default").value_or(None{});
    for (const Value item : items_if_any(value)) results.push_back(follow(item, *path, fallback));
    return results;
  }
  const Text filter = arguments.take("filter").text();
  const Arguments rest = std::exchange(arguments, {});
  for (const Value item : items_if_any(value)) {
    // A character is its own only item, so this is the one way in which a value's depth would not end the recursion.
    if (filter.view() == "map" && item.is<Text>()) lack("mapping `map` over strings");
    results.push_back(apply_filter(filter.view(), item, rest));
  }
  return results;
}

template <bool kKeepPassing, bool kByAttribute>
Value select(const Value& value, Arguments& arguments) {
  const Value path = kByAttribute ? arguments.take("attribute") : None{};
  const std::optional<Value> test = arguments.take_optional("test");
  const Arguments rest = std::exchange(arguments, {});
  Sequence kept(Sequence::Kind::generator);
  for (const Value item : items_if_any(value)) {
    const Value tested = follow(item, path);
    if ((test ? passes_test(test->text().view(), tested, rest) : tested.is_true()) == kKeepPassing)
      kept.push_back(item);
  }
  return kept;
}

Value list(const Value& value, Arguments& /*arguments*/) { return value.items().as(Sequence::Kind::list); }

Value items(const Value& value, Arguments& /*arguments*/) {
  return (value.is<Undefined>() ? Sequence() : value.dict().view(Sequence::Kind::dict_items))
      .as(Sequence::Kind::generator);
}

Value first(const Value& value, Arguments& /*arguments*/) {
  if (value.is_a(Sequence::Kind::generator)) return get_item(value.get_if<Sequence>()->consume(1), 0);
  return get_item(value.is<Text>() ? value : value.items().as(Sequence::Kind::list), 0);
}

Value last(const Value& value, Arguments& /*arguments*/) {
  if (value.is_a(Sequence::Kind::generator)) value.refuse_as("something with a last item");
  return get_item(value.is<Text>() ? value : value.items().as(Sequence::Kind::list), -1);
}

Value reverse(const Value& value, Arguments& /*arguments*/) {
  const Sequence backwards = value.items().reversed();
  if (value.is<Text>()) return join(backwards, Text());
  return backwards.as(value.is_a(Sequence::Kind::generator) ? Sequence::Kind::list : Sequence::Kind::generator);
}

constexpr auto kSequenceFilters = std::to_array<Builtin>({
    {"dictsort", dictsort},
    {"first", first},
    {"items", items},
    {"join", joined},
    {"last", last},
    {"list", list},
    {"map", map},
    {"max", extreme<Operator::greater>},
    {"min", extreme<Operator::less>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"reverse", reverse},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"sum", sum},
    {"unique", unique},
});

}  // namespace

std::span<const Builtin> sequence_filters() { return kSequenceFilters; }

}  // namespace lanefold::jinja
