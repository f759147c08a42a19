#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace lanefold::server {

/// The members of one object in a request's body. A null member counts as absent. Reading never fails: a bad value
/// gives nothing, and the first is kept for status(). What nobody reads is known to have had no effect.
class Fields {
 public:
  /// `body` is an object, and must outlive this.
  explicit Fields(const Json& body);

  /// Looks without reading.
  const Json* peek(std::string_view name) const;
  const Json* value(std::string_view name) const;
  bool has_read(std::string_view name) const;
  /// For members that only label a message, so that nobody would expect an effect of them.
  void skip(std::initializer_list<std::string_view> names) const;

  std::optional<bool> flag(std::string_view name) const;
  std::optional<int> integer(std::string_view name, int least, int most) const;
  std::optional<float> number(std::string_view name, double least, double most) const;
  std::optional<std::string> text(std::string_view name) const;
  std::string required_text(std::string_view name) const;
  /// Empty if absent.
  std::string word(std::string_view name, std::initializer_list<std::string_view> choices) const;
  /// An absent object is an empty one, and likewise an array.
  Fields object(std::string_view name) const;
  std::vector<Fields> objects(std::string_view name) const;

  void require(std::string_view name) const;
  /// `problem` follows the field's path, as in "must be a string".
  void refuse(std::string_view name, std::string_view problem) const;
  /// The field would change the result, in a way that lanefold lacks. `what` is such as "above 0", or empty.
  void lack(std::string_view name, std::string_view what) const;
  /// Takes back the reading of a member.
  void ignore(std::string_view name) const;

  std::string path_of(std::string_view name) const;
  /// These two are about the whole body.
  Status status() const;
  std::vector<std::string> ignored() const;

 private:
  struct Ledger;

  Fields(const Json& object, std::string path, std::shared_ptr<Ledger> ledger);

  const Json* object_;
  std::string path_;
  std::shared_ptr<Ledger> ledger_;
};

}  // namespace lanefold::server
