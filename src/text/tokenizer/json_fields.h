#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/json.h"
#include "text/tokenizer/description.h"

namespace lanefold {

/// The value under `key`, or null where there is none or `object` is not an object.
const Json& field(const Json& object, std::string_view key);

/// A missing or null field gives `otherwise`, and without that an error. So does a field of another type.
Result<bool> flag_field(const Json& object, std::string_view key, bool otherwise);
Result<int64_t> integer_field(const Json& object, std::string_view key);
Result<std::string> text_field(const Json& object, std::string_view key, const char* otherwise = nullptr);
Result<std::span<const Json>> list_field(const Json& object, std::string_view key);

/// An object with `content` and flags, as tokenizer.json and the files beside it all write one.
Result<AddedToken> read_added_token(const Json& object, bool special_by_default = false);

}  // namespace lanefold
