#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "base/json.h"

namespace lanefold {

/// What a parser must know of a request's tools. Some formats write every value as bare text, so that only the schema
/// tells the string "42" from the number.
class Tools {
 public:
  Tools() = default;
  /// `descriptions` is an array as chat templates take it: {"function": {"name": ..., "parameters": ...}}.
  explicit Tools(const Json& descriptions);

  bool empty() const { return tools_.empty(); }
  bool has(std::string_view tool) const { return tools_.contains(tool); }

  /// Whether whatever is written is the value, so that it can be passed on as it comes.
  bool takes_any_text(std::string_view tool, std::string_view parameter) const;
  /// The JSON for a value that was written as bare text.
  std::string to_json(std::string_view tool, std::string_view parameter, std::string_view text) const;

 private:
  template <class Value>
  using ByName = std::map<std::string, Value, std::less<>>;

  struct Parameter {
    unsigned types;                            // a bit for each JSON type that it takes
    std::set<std::string, std::less<>> words;  // the strings of its `enum` or `const`
  };

  const Parameter& parameter_of(std::string_view tool, std::string_view name) const;

  ByName<ByName<Parameter>> tools_;
};

/// `text` as it stands between the quotes of a JSON string. It may be cut anywhere.
std::string json_escaped(std::string_view text);

/// Whether a word can be a tool's name: 1 to 128 letters, digits and `_-.:/`.
bool is_tool_name(std::string_view word);

}  // namespace lanefold
