#include "text/grammar/schema.h"

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

namespace lanefold {
namespace {

constexpr std::array kUnenforced{"not",      "if",          "dependentRequired", "dependentSchemas", "dependencies",
                                 "contains", "uniqueItems", "$dynamicRef",       "$recursiveRef"};
constexpr std::array kAlternatives{"anyOf", "oneOf", "allOf"};
/// XGrammar reads one of these, or else `type`, and nothing that stands beside it.
constexpr std::array kExclusive{"$ref", "anyOf", "oneOf", "allOf"};
constexpr std::array kRules{"properties", "required", "items",   "prefixItems", "pattern", "minLength",
                            "maxLength",  "minimum",  "maximum", "minItems",    "maxItems"};
// Keywords that hold schemas.
constexpr std::array kHoldOne{"items", "additionalProperties", "propertyNames", "unevaluatedItems",
                              "unevaluatedProperties"};
constexpr std::array kHoldMany{"properties", "patternProperties", "prefixItems", "anyOf", "oneOf", "allOf"};

class SchemaCheck {
 public:
  explicit SchemaCheck(const Json& root) : root_(root), targets_{&root} {}

  Result<std::vector<std::string>> run() {
    int nesting = 0;
    for (size_t i = 0; i < targets_.size(); ++i) {  // NOLINT(modernize-loop-convert): the walk adds to them
      nesting += TRY(walk(*targets_[i]));
      if (nesting > kMostSchemaNesting) {
        return fail(ErrorKind::bad_input, "its references nest deeper than the limit of {}", kMostSchemaNesting);
      }
    }
    for (const Json* target : targets_) TRY(refuse_circle(*target));
    return std::vector(gaps_.begin(), gaps_.end());
  }

 private:
  /// Gives the depth of its deepest reference, or 0.
  Result<int> walk(const Json& schema) {
    if (!schema.is_object()) return 0;
    TRY(check_keywords(schema));
    int depth = 0;
    if (schema.contains("$ref")) {
      const Json* target = TRY(target_of(schema));
      if (std::ranges::count(targets_, target) == 0) targets_.push_back(target);
      depth = 1;
    }
    for (const Json* part : parts_of(schema)) {
      if (const int below = TRY(walk(*part)); below > 0) depth = std::max(depth, below + 1);
    }
    return depth;
  }

  static std::vector<const Json*> parts_of(const Json& schema) {
    std::vector<const Json*> parts;
    for (const char* keyword : kHoldOne) {
      if (schema.contains(keyword)) parts.push_back(&schema[keyword]);
    }
    for (const char* keyword : kHoldMany) {
      if (!schema.contains(keyword)) continue;
      for (const Json& part : schema[keyword]) parts.push_back(&part);
    }
    return parts;
  }

  Status check_keywords(const Json& schema) {
    const auto has = [&](const char* keyword) { return schema.contains(keyword) && schema[keyword] != false; };
    for (const char* keyword : kUnenforced) {
      if (has(keyword)) gaps_.insert(formatted("'{}' cannot be enforced", keyword));
    }
    const auto* exclusive = std::ranges::find_if(kExclusive, has);
    if (const auto* rule = std::ranges::find_if(kRules, has); exclusive != kExclusive.end() && rule != kRules.end()) {
      gaps_.insert(formatted("'{}' cannot be enforced beside '{}'", *rule, *exclusive));
    }
    size_t longest = has("pattern") ? schema["pattern"].dump().size() : 0;
    if (has("patternProperties")) {
      for (const auto& item : schema["patternProperties"].items()) longest = std::max(longest, item.key().size());
    }
    if (longest <= kLongestPattern) return {};
    return fail(ErrorKind::bad_input, "a pattern is longer than the limit of {} bytes", kLongestPattern);
  }

  /// As XGrammar reads a reference: names alone, with no escapes.
  Result<const Json*> target_of(const Json& schema) const {
    const std::string path = schema["$ref"].is_string() ? schema["$ref"].get<std::string>() : "";
    const Json* target = path == "#" || path.starts_with("#/") ? &root_ : nullptr;
    for (size_t slash = 1; target != nullptr && slash < path.size();) {
      const size_t start = slash + 1;
      slash = path.find('/', start);
      const std::string name = path.substr(start, slash - start);
      target = target->contains(name) ? &(*target)[name] : nullptr;
    }
    if (target != nullptr) return target;
    return fail(ErrorKind::bad_input, "the reference '{:.200}' leads to no part of it", path);
  }

  /// A circle is fine if it passes through a property or an item, since each round then takes text.
  Status refuse_circle(const Json& schema) {
    if (const auto [visit, is_new] = finished_.try_emplace(&schema, false); !is_new) {
      return visit->second ? Status()
                           : fail(ErrorKind::bad_input, "it refers only to itself, and so describes no value");
    }
    if (schema.contains("$ref")) TRY(refuse_circle(*TRY(target_of(schema))));
    for (const char* keyword : kAlternatives) {
      if (!schema.contains(keyword)) continue;
      for (const Json& alternative : schema[keyword]) TRY(refuse_circle(alternative));
    }
    finished_[&schema] = true;
    return {};
  }

  const Json& root_;
  std::vector<const Json*> targets_;
  std::map<const Json*, bool> finished_;
  std::set<std::string> gaps_;
};

}  // namespace

Result<std::vector<std::string>> check_schema(const Json& schema) { return SchemaCheck(schema).run(); }

}  // namespace lanefold
