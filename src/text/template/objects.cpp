#include "text/template/objects.h"

#include <array>
#include <clocale>

#include "base/sizes.h"
#include "text/template/printing.h"
#include "text/template/string_operations.h"

namespace lanefold::jinja {
namespace {

Value range(Arguments& arguments) {
  const Sequence bounds = arguments.take_all_positional();
  if (bounds.empty() || bounds.size() > 3) refuse("range takes 1 to 3 arguments, not {}", bounds.size());
  int64_t number = bounds.size() == 1 ? 0 : bounds[0].integer();
  const int64_t stop = bounds[bounds.size() == 1 ? 0 : 1].integer();
  const int64_t step = bounds.size() == 3 ? bounds[2].integer() : 1;
  if (step == 0) refuse("a range's step cannot be zero");
  Sequence numbers(Sequence::Kind::range);
  while (step > 0 ? number < stop : number > stop) {
    if (numbers.size() == kMaxRangeItems) refuse("a range is longer than the limit of {}", with_commas(kMaxRangeItems));
    numbers.push_back(number);
    if (__builtin_add_overflow(number, step, &number)) break;
  }
  return numbers;
}

Value dict(Arguments& arguments) {
  auto result = std::make_shared<Dict>();
  const Value source = arguments.take("", Sequence());
  if (source.is<Undefined>()) source.refuse_as("a dict");
  for (const Value entry : source.is<DictPointer>() ? source.dict().view(Sequence::Kind::dict_items) : source.items()) {
    const Sequence pair = entry.items();
    if (pair.size() != 2) refuse("a dict is made of pairs, not of {} items", pair.size());
    result->set(pair[0], pair[1]);
  }
  const DictPointer named = arguments.take_all_named();
  for (const auto& [name, value] : named->entries()) result->set(name, value);
  return DictPointer(result);
}

Value raise_exception(Arguments& arguments) { refuse("{:.500}", to_text(arguments.take("message")).view()); }

/// Python's datetime.now() has no zone, and its names of days and months are English whatever the locale.
Text format_time(std::time_t now, const Text& format) {
  static const locale_t kPlainLocale = newlocale(LC_ALL_MASK, "C", nullptr);
  std::tm parts{};
  localtime_r(&now, &parts);
  std::string pattern(replace(replace(format, Text("%z"), Text(), -1), Text("%Z"), Text(), -1).view());
  pattern.insert(0, " ");  // so that only a lack of room gives no characters
  std::array<char, 1024> text{};
  if (strftime_l(text.data(), text.size(), pattern.c_str(), &parts, kPlainLocale) == 0) {
    refuse("a date is longer than the limit of {} bytes", text.size());
  }
  return Text(&text[1], format.literal_ranges().empty() ? Origin::own : Origin::literal);
}

}  // namespace

Value Namespace::attribute(const Text& name) {
  const Value* value = attributes_.find(name.view());
  return value == nullptr || name.view().starts_with('_') ? Undefined{name} : *value;  // the sandbox hides _names
}

bool Loop::reaches(size_t index) {
  while (accepted_.size() <= index && tried_ < items_.size()) {
    const auto candidate = static_cast<uint32_t>(tried_++);
    spend();
    if (!condition_ || condition_(items_[candidate])) accepted_.push_back(candidate);
  }
  return index < accepted_.size();
}

size_t Loop::length() {
  reaches(items_.size());
  return accepted_.size();
}

std::optional<Value> Loop::advance() {
  if (!reaches(started_)) return std::nullopt;
  return item_at(started_++);
}

Value Loop::attribute(const Text& name) {
  const std::string_view word = name.view();
  const size_t index = started_ - 1;
  if (word == "index0") return Value::count(index);
  if (word == "index") return Value::count(started_);
  if (word == "first") return index == 0;
  if (word == "last") return !reaches(started_);
  if (word == "length") return Value::count(length());
  if (word == "revindex") return Value::count(length() - index);
  if (word == "revindex0") return Value::count(length() - started_);
  if (word == "depth") return 1;
  if (word == "depth0") return 0;
  if (word == "previtem" && index > 0) return item_at(index - 1);
  if (word == "nextitem" && reaches(started_)) return item_at(started_);
  if (word != "cycle") return Undefined{name};
  return make_function([index](Arguments& arguments) {
    const Sequence choices = arguments.take_all_positional();
    if (choices.empty()) refuse("loop.cycle has nothing to cycle through");
    return choices[index % choices.size()];
  });
}

Globals::Globals(std::time_t now) {
  functions_.set(Text("range"), make_function(range));
  functions_.set(Text("dict"), make_function(dict));
  functions_.set(Text("raise_exception"), make_function(raise_exception));
  functions_.set(Text("strftime_now"), make_function([now](Arguments& arguments) {
                   return format_time(now, arguments.take("format").text());
                 }));
  functions_.set(Text("namespace"), make_function([this](Arguments& arguments) {
                   const Value attributes = dict(arguments);
                   const auto made = namespaces_.emplace_back(std::make_shared<Namespace>());
                   for (const auto& [name, value] : attributes.dict().entries()) made->set(name, value);
                   return ObjectPointer(made);
                 }));
}

Globals::~Globals() {
  for (const std::shared_ptr<Namespace>& made : namespaces_) made->clear();
}

}  // namespace lanefold::jinja
