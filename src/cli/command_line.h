#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

namespace lanefold {

/// Both ends are included.
template <class T>
struct Range {
  T least;
  T most;
};

/// One command's arguments. A command declares where each goes, and then calls parse().
/// This hides CLI11, whose header takes longer to compile than all the commands together.
class CommandLine {
 public:
  enum class Outcome { fine, help_shown, misused };
  /// Checks and stores the text given for an option.
  using Reader = std::function<Status(const std::string& text)>;

  /// `arguments` are those after the command's name.
  CommandLine(std::string_view command, std::string_view summary, std::span<char* const> arguments);
  ~CommandLine();

  // `names` is such as "-n,--n-predict". A name without a dash, such as "MODEL", is positional.
  // One with an empty `help` is left out of the help.
  void flag(const std::string& names, bool& value, const std::string& help);
  void option(const std::string& names, const std::string& placeholder, Reader read, const std::string& help);
  void text(const std::string& names, const std::string& placeholder, std::optional<std::string>& value,
            const std::string& help);
  /// `value` is a T or an optional one. T is int, uint64_t or float.
  template <class T, class Value>
  void number(const std::string& names, Value& value, Range<T> range, const std::string& help) {
    const auto read = [&value, range](const std::string& given) -> Status {
      value = TRY(parse_number(given, range));
      return {};
    };
    option(names, "N", read, help);
  }
  /// MODEL, which is the first positional argument or follows -m. Unless `required`, it may stay empty.
  void model(std::string& value, bool required = true);
  /// The environment variable that stands in for a declared option.
  void environment(const std::string& name, const std::string& variable);
  /// Another spelling of an option, for those such as "-np" that would be read as a letter and its value.
  void spelling(const std::string& other, const std::string& name);
  /// A value of a declared option that asks for its default.
  void automatic(const std::string& name, const std::string& value);

  /// Fails if the command is not to run, which is also so after --help.
  Status parse();
  /// The error for arguments that are wrong only in combination.
  [[nodiscard]] Failure misuse(std::string_view message);
  Outcome outcome() const { return outcome_; }

 private:
  struct Parser;

  template <class T>
  static Result<T> parse_number(std::string_view given, Range<T> range);

  std::unique_ptr<Parser> parser_;
  Outcome outcome_ = Outcome::fine;
};

}  // namespace lanefold
