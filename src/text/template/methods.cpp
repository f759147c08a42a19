#include "text/template/methods.h"

#include <algorithm>
#include <array>

#include "text/template/formatting.h"
#include "text/template/operators.h"
#include "text/template/string_operations.h"
#include "text/template/unicode.h"

namespace lanefold::jinja {
namespace {

template <Casing kCasing>
Value recased_self(const Value& self, Arguments& /*arguments*/) {
  return recase(self.text(), kCasing);
}

template <Side kSide>
Value stripped(const Value& self, Arguments& arguments) {
  return strip(self.text(), kSide, arguments.take("chars", None{}));
}

template <Side kSide>
Value split_from(const Value& self, Arguments& arguments) {
  const Value separator = arguments.take("sep", None{});
  return split(self.text(), separator, arguments.take("maxsplit", -1).integer(), kSide);
}

template <Side kSide>
Value partition(const Value& self, Arguments& arguments) {
  const Text separator = arguments.take("sep").text();
  const Sequence sides = split(self.text(), separator, 1, kSide);
  if (sides.size() == 1) {
    return Sequence::of({kSide == Side::left ? self : Text(), Text(), kSide == Side::left ? Text() : self},
                        Sequence::Kind::tuple);
  }
  const size_t place = sides[0].text().size();
  return Sequence::of({sides[0], self.text().part(place, place + separator.size()), sides[1]}, Sequence::Kind::tuple);
}

/// The part that a method's optional `start` and `end` leave.
Text take_window(const Value& self, Arguments& arguments, Value& start) {
  start = arguments.take("start", None{});
  const Value end = arguments.take("end", None{});
  return start.is<None>() && end.is<None>() ? self.text() : get_slice(self, start, end, None{}).text();
}

bool has_at(Side side, const Text& text, const Text& affix) {
  spend_on_bytes(affix.size());
  return side == Side::left ? text.view().starts_with(affix.view()) : text.view().ends_with(affix.view());
}

template <Side kSide>
Value has_affix(const Value& self, Arguments& arguments) {
  const Value wanted = arguments.take("affix");
  Value start;
  const Text window = take_window(self, arguments, start);
  for (const Value affix : wanted.is_a(Sequence::Kind::tuple) ? wanted.items() : Sequence::of({wanted})) {
    if (has_at(kSide, window, affix.text())) return true;
  }
  return false;
}

template <Side kSide>
Value without_affix(const Value& self, Arguments& arguments) {
  const Text affix = arguments.take("affix").text();
  const Text& text = self.text();
  if (!has_at(kSide, text, affix)) return self;
  return kSide == Side::left ? text.from(affix.size()) : text.part(0, text.size() - affix.size());
}

template <Side kSide>
Value find(const Value& self, Arguments& arguments) {
  const Text wanted = arguments.take("sub").text();
  Value start;
  const Text window = take_window(self, arguments, start);
  const std::optional<size_t> place = search(window.view(), wanted.view(), kSide);
  if (!place) return -1;
  const size_t skipped = start.is<None>() ? 0 : get_slice(self, None{}, start, None{}).length();
  return Value::count(skipped + count_characters(window.view().substr(0, *place)));
}

template <Side kSide>
Value index_in_string(const Value& self, Arguments& arguments) {
  Value index = find<kSide>(self, arguments);
  if (index.integer() < 0) refuse("index() does not find the string");
  return index;
}

Value count_in_string(const Value& self, Arguments& arguments) {
  const Text wanted = arguments.take("sub").text();
  return Value::count(wanted.empty() ? self.length() + 1 : split(self.text(), wanted, -1).size() - 1);
}

size_t count_passing(const Value& self, bool (*test)(int32_t)) {
  size_t count = 0;
  for (const Value character : self.items()) count += test(character_at(character.text().view(), 0).code) ? 1 : 0;
  return count;
}

template <bool (*kTest)(int32_t)>
Value all_pass(const Value& self, Arguments& /*arguments*/) {
  return self.is_true() && count_passing(self, kTest) == self.length();
}

template <bool (*kWanted)(int32_t), bool (*kOther)(int32_t)>
Value has_only_case(const Value& self, Arguments& /*arguments*/) {
  return count_passing(self, kWanted) > 0 && count_passing(self, kOther) == 0;
}

bool is_letter_or_digit(int32_t code) { return is_letter(code) || is_digit(code); }

Value replace_in_string(const Value& self, Arguments& arguments) {
  const Text old = arguments.take("old").text();
  const Text replacement = arguments.take("new").text();
  return replace(self.text(), old, replacement, arguments.take("count", -1).integer());
}

Value join_strings(const Value& self, Arguments& arguments) {
  return join(arguments.take("iterable").items(), self.text());
}

Value lines(const Value& self, Arguments& arguments) {
  return split_lines(self.text(), arguments.take("keepends", false).is_true());
}

Value format_method(const Value& self, Arguments& arguments) {
  return format_with_braces(self.text(), arguments.take_all_positional(), *arguments.take_all_named());
}

Value get(const Value& self, Arguments& arguments) {
  const Value key = arguments.take("key");
  const Value fallback = arguments.take("default", None{});
  Dict::check_key(key);
  const Value* found = self.dict().find(key);
  return found != nullptr ? *found : fallback;
}

template <Sequence::Kind kKind>
Value view(const Value& self, Arguments& /*arguments*/) {
  return self.dict().view(kKind);
}

Value copy(const Value& self, Arguments& /*arguments*/) { return self; }

Value count_in_list(const Value& self, Arguments& arguments) {
  const Value wanted = arguments.take("value");
  size_t count = 0;
  for (const Value item : self.items()) count += equal(item, wanted) ? 1 : 0;
  return Value::count(count);
}

Value index_in_list(const Value& self, Arguments& arguments) {
  const Value wanted = arguments.take("value");
  const Sequence items = self.items();
  for (size_t index = 0; index < items.size(); ++index) {
    if (equal(items[index], wanted)) return Value::count(index);
  }
  refuse("index() does not find the item");
}

constexpr auto kStringMethods = std::to_array<Builtin>({
    {"capitalize", recased_self<Casing::capitalize>},
    {"count", count_in_string},
    {"endswith", has_affix<Side::right>},
    {"find", find<Side::left>},
    {"format", format_method},
    {"index", index_in_string<Side::left>},
    {"isalnum", all_pass<is_letter_or_digit>},
    {"isalpha", all_pass<is_letter>},
    {"isdigit", all_pass<is_digit>},
    {"islower", has_only_case<is_lower, is_upper>},
    {"isspace", all_pass<is_space>},
    {"isupper", has_only_case<is_upper, is_lower>},
    {"join", join_strings},
    {"lower", recased_self<Casing::lower>},
    {"lstrip", stripped<Side::left>},
    {"partition", partition<Side::left>},
    {"removeprefix", without_affix<Side::left>},
    {"removesuffix", without_affix<Side::right>},
    {"replace", replace_in_string},
    {"rfind", find<Side::right>},
    {"rindex", index_in_string<Side::right>},
    {"rpartition", partition<Side::right>},
    {"rsplit", split_from<Side::right>},
    {"rstrip", stripped<Side::right>},
    {"split", split_from<Side::left>},
    {"splitlines", lines},
    {"startswith", has_affix<Side::left>},
    {"strip", stripped<Side::both>},
    {"title", recased_self<Casing::title>},
    {"upper", recased_self<Casing::upper>},
});

// A method without a function is one that the sandbox forbids. It still hides an item of the same name.
constexpr auto kDictMethods = std::to_array<Builtin>({
    {"copy", copy},
    {"get", get},
    {"items", view<Sequence::Kind::dict_items>},
    {"keys", view<Sequence::Kind::dict_keys>},
    {"values", view<Sequence::Kind::dict_values>},
    {"clear", nullptr},
    {"pop", nullptr},
    {"popitem", nullptr},
    {"setdefault", nullptr},
    {"update", nullptr},
});

constexpr auto kListMethods =
    std::to_array<Builtin>({{"copy", copy}, {"count", count_in_list}, {"index", index_in_list}});

std::span<const Builtin> methods_of(const Value& self) {
  if (self.is<Text>()) return kStringMethods;
  if (self.is<DictPointer>()) return kDictMethods;
  if (self.has_indexes()) return kListMethods;
  return {};
}

}  // namespace

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

std::optional<Value> find_method(const Value& self, const Text& name) {
  const Builtin* method = find_builtin(methods_of(self), name.view());
  if (method == nullptr) return std::nullopt;
  if (method->run == nullptr) return Undefined{name};
  return make_function([self, method](Arguments& arguments) { return method->run(self, arguments); }, self.depth());
}

}  // namespace lanefold::jinja
