#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "base/result.h"

namespace lanefold {

/// The largest size that a config may give, unless its reader sets a lower limit. f32 counts exactly up to here.
constexpr int kMaxConfigSize = 1 << 24;

/// A row for Config::choice that is only its name.
struct Word {
  std::string_view name;
};

/// One object of a JSON config, read by type and range.
///
/// Reading goes on past an error, so that a reader need not check each key: it gets a harmless value, and status()
/// gives the first error at the end. A key that is null counts as absent, and an absent key with no `fallback` is an
/// error. Copies and sections share their error.
class Config {
 public:
  static Result<Config> read(const std::filesystem::path& path);
  /// `name` starts each error.
  static Result<Config> parse(std::string_view text, std::string name);
  static Result<Config> from_json(Json json, std::string name);

  /// With the keys of a JSON object added where they are not written at all: a written null stays null.
  Config with_defaults(std::string_view object) const;
  /// An absent section is an empty one.
  Config section(std::string_view key) const;

  bool has(std::string_view key) const { return find(key) != nullptr; }
  bool has_section(std::string_view key) const;
  bool has_text(std::string_view key) const;
  bool empty() const;
  /// Those that are written.
  std::vector<std::string> keys() const;

  bool flag(std::string_view key, bool fallback = false) const;
  int integer(std::string_view key, int least, int most, std::optional<int> fallback = {}) const;
  int size(std::string_view key, std::optional<int> fallback = {}) const {
    return integer(key, 1, kMaxConfigSize, fallback);
  }
  double number(std::string_view key, double least, double most, std::optional<double> fallback = {}) const;
  /// A number above zero that f32 can hold.
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  std::string text(std::string_view key, std::optional<std::string_view> fallback = {}) const;

  /// Given a `count`, these give exactly that many items.
  std::vector<double> positives(std::string_view key, int count) const;
  std::vector<std::string> texts(std::string_view key, int count) const;
  std::vector<std::string> texts(std::string_view key) const;
  /// Whole numbers from 0. An absent list is an empty one.
  std::vector<int> indices(std::string_view key) const;
  /// A lower and an upper limit, neither below zero. Without the key they are zero and infinity.
  std::pair<float, float> limits(std::string_view key) const;
  /// From a list, a single id, or nothing.
  std::vector<int> token_ids(std::string_view key) const;

  /// The row of `table` whose `name` the key holds. Any other name is unsupported.
  template <class Row, size_t kRows>
  const Row& choice(std::string_view key, const Row (&table)[kRows],
                    std::optional<std::string_view> fallback = {}) const {
    std::vector<std::string_view> names;
    for (const Row& row : table) names.push_back(row.name);
    return table[choose(key, names, fallback)];
  }

  /// Keeps the error "FILE: KEY is VALUE, `complaint`", unless there is one already.
  void refuse(std::string_view key, std::string_view complaint, ErrorKind kind = ErrorKind::bad_input) const;
  Status status() const;

 private:
  struct Document;

  Config(std::shared_ptr<Document> document, const Json* object) : document_(std::move(document)), object_(object) {}

  const Json* find(std::string_view key) const;
  size_t choose(std::string_view key, std::span<const std::string_view> names,
                std::optional<std::string_view> fallback) const;

  std::shared_ptr<Document> document_;
  const Json* object_;  // in `document_`; null for an absent section
  std::string prefix_;  // of this section's keys in errors: "text_config."
  std::vector<std::shared_ptr<const Json>> defaults_;
};

}  // namespace lanefold
