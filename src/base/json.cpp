#include "base/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <vector>

#include "base/file.h"

namespace lanefold {
namespace {

/// Builds the document from the parser's events. The library's own builder has no depth limit, and searches an
/// ordered object for every key, which is quadratic in a shard index of 100,000 tensors.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  Result<Json> finish() && {
    if (!problem_.empty()) return fail(ErrorKind::bad_input, "{}", problem_);
    return std::move(document_);
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }

  bool key(std::string& name) override {
    Container& object = open_.back();
    object.current = object.places.try_emplace(std::move(name), object.places.size()).first->second;
    return true;
  }

  bool end_array() override { return add(close().items); }

  bool end_object() override {
    Container members = close();
    std::vector<const std::string*> names(members.items.size());
    for (const auto& [name, place] : members.places) names[place] = &name;
    Json::object_t object;
    object.reserve(names.size());
    for (size_t i = 0; i < names.size(); ++i) object.emplace_back(*names[i], std::move(members.items[i]));
    return add(std::move(object));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view what = error.what();
    problem_ = formatted("not valid JSON ({:.200})", what.substr(what.find(' ') + 1));  // drops "[json.exception...]"
    return false;
  }

 private:
  struct Container {
    Json::array_t items;
    std::unordered_map<std::string, size_t> places;  // of an object's keys among the items
    size_t current = SIZE_MAX;                       // the place of the last key; a repeated key overwrites
  };

  bool open() {
    open_.emplace_back();
    if (open_.size() > kMaxJsonDepth) problem_ = formatted("JSON nested deeper than the limit of {}", kMaxJsonDepth);
    return problem_.empty();
  }

  Container close() {
    Container last = std::move(open_.back());
    open_.pop_back();
    return last;
  }

  bool add(Json value) {
    if (open_.empty()) {
      document_ = std::move(value);
    } else if (Container& parent = open_.back(); parent.current < parent.items.size()) {
      parent.items[parent.current] = std::move(value);
    } else {
      parent.items.push_back(std::move(value));
    }
    return true;
  }

  std::vector<Container> open_;
  Json document_;
  std::string problem_;
};

std::string with_python_floats_wrapped(std::string_view text) {
  constexpr std::string_view kFloats[] = {"Infinity", "-Infinity", "NaN"};
  std::string wrapped;
  bool in_string = false;
  while (!text.empty()) {
    const auto* word = std::ranges::find_if(kFloats, [&](auto known) { return !in_string && text.starts_with(known); });
    if (word != std::end(kFloats)) {
      wrapped += formatted(R"({{"__float__": "{}"}})", *word);
      text.remove_prefix(word->size());
      continue;
    }
    if (text.front() == '"') in_string = !in_string;
    const std::string_view next = text.substr(0, text.front() == '\\' ? 2 : 1);
    wrapped += next;
    text.remove_prefix(next.size());
  }
  return wrapped;
}

}  // namespace

Result<Json> parse_json(std::string_view text) {
  Builder builder;
  Json::sax_parse(text, &builder);
  return std::move(builder).finish();
}

Result<Json> read_json_file(const std::filesystem::path& path) {
  const std::string text = TRY(read_text_file(path, kMaxJsonFileBytes));
  TRY(refuse_lfs_pointer(path, text));
  Result<Json> json = parse_json(text);
  if (json) return json;
  if (Result<Json> from_python = parse_json(with_python_floats_wrapped(text))) return from_python;
  return within(path.string(), json.error());
}

}  // namespace lanefold
