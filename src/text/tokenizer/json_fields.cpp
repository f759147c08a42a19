#include "text/tokenizer/json_fields.h"

#include <nlohmann/json.hpp>

namespace lanefold {
namespace {

Failure wrong_type(std::string_view key, const Json& value, std::string_view wanted) {
  if (value.is_null()) return fail(ErrorKind::bad_input, "'{:.40}' is missing; it should be {}", key, wanted);
  return fail(ErrorKind::bad_input, "'{:.40}' is {:.40}; it should be {}", key, value.dump(), wanted);
}

}  // namespace

const Json& field(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

Result<bool> flag_field(const Json& object, std::string_view key, bool otherwise) {
  const Json& value = field(object, key);
  if (value.is_null()) return otherwise;
  if (!value.is_boolean()) return wrong_type(key, value, "true or false");
  return value.get<bool>();
}

Result<int64_t> integer_field(const Json& object, std::string_view key) {
  const Json& value = field(object, key);
  if (!value.is_number_integer()) return wrong_type(key, value, "a whole number");
  return value.get<int64_t>();
}

Result<std::string> text_field(const Json& object, std::string_view key, const char* otherwise) {
  const Json& value = field(object, key);
  if (value.is_null() && otherwise != nullptr) return otherwise;
  if (!value.is_string()) return wrong_type(key, value, "a string");
  return value.get<std::string>();
}

Result<std::span<const Json>> list_field(const Json& object, std::string_view key) {
  const Json& value = field(object, key);
  if (!value.is_array()) return wrong_type(key, value, "a list");
  return value.get_ref<const Json::array_t&>();
}

Result<AddedToken> read_added_token(const Json& object, bool special_by_default) {
  AddedToken token;
  token.content = TRY(text_field(object, "content"));
  token.special = TRY(flag_field(object, "special", special_by_default));
  token.normalized = TRY(flag_field(object, "normalized", !token.special));
  token.single_word = TRY(flag_field(object, "single_word", false));
  token.lstrip = TRY(flag_field(object, "lstrip", false));
  token.rstrip = TRY(flag_field(object, "rstrip", false));
  return token;
}

}  // namespace lanefold
