#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <map>
#include <vector>

#include "cli/output.h"

namespace lanefold {

struct CommandLine::Parser {
  Parser(std::string_view command, std::string_view summary)
      : app(std::string(summary), formatted("lanefold {}", command)) {}

  /// With -m, the first positional argument is not the model, and so belongs to the next.
  void shift_positionals() {
    const std::vector<CLI::Option*> slots = app.get_options([](CLI::Option* slot) { return slot->get_positional(); });
    for (size_t i = slots.size() - 1; i > 0; --i) {
      slots[i]->add_result(slots[i - 1]->results());
      slots[i - 1]->clear();
    }
  }

  CLI::App app;
  std::vector<std::string> arguments;
  const std::string* required_model = nullptr;
  std::vector<std::pair<const CLI::Option*, Reader>> readers;
  std::map<const CLI::Option*, std::string> automatic;
};

CommandLine::CommandLine(std::string_view command, std::string_view summary, std::span<char* const> arguments)
    : parser_(std::make_unique<Parser>(command, summary)) {
  parser_->app.allow_extras();  // so that parse() can word the refusal
  parser_->arguments.assign(arguments.begin(), arguments.end());
}

CommandLine::~CommandLine() = default;

void CommandLine::flag(const std::string& names, bool& value, const std::string& help) {
  CLI::Option* added = parser_->app.add_flag_callback(names, [&value] { value = true; }, help);
  if (help.empty()) added->group("");
}

void CommandLine::option(const std::string& names, const std::string& placeholder, Reader read,
                         const std::string& help) {
  CLI::Option* added = parser_->app.add_option(names, CLI::callback_t(), help)->type_name(placeholder);
  if (help.empty()) added->group("");
  parser_->readers.emplace_back(added, std::move(read));
}

void CommandLine::text(const std::string& names, const std::string& placeholder, std::optional<std::string>& value,
                       const std::string& help) {
  const auto read = [&value](const std::string& given) {
    value = given;
    return Status();
  };
  option(names, placeholder, read, help);
}

void CommandLine::model(std::string& value, bool required) {
  const auto read = [&value](const std::string& given) -> Status {
    if (!value.empty()) return fail(ErrorKind::bad_input, "'{}' is the model already, so '{}' cannot be", value, given);
    value = given;
    return {};
  };
  option("MODEL", "", read, "A folder, a GGUF file, or a hub id: owner/name, or owner/name:Q4_K_M for a GGUF");
  option("-m,--model", "MODEL", read, "Another way to give MODEL");
  if (required) parser_->required_model = &value;
}

void CommandLine::environment(const std::string& name, const std::string& variable) {
  parser_->app.get_option(name)->envname(variable);
}

void CommandLine::spelling(const std::string& other, const std::string& name) {
  std::ranges::replace(parser_->arguments, other, name);
}

void CommandLine::automatic(const std::string& name, const std::string& value) {
  parser_->automatic[parser_->app.get_option(name)] = value;
}

Status CommandLine::parse() {
  try {
    parser_->app.parse(std::vector(parser_->arguments.rbegin(), parser_->arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    TRY(print(parser_->app.help()));
    outcome_ = Outcome::help_shown;
    return fail(ErrorKind::bad_input, "only help was asked for");
  } catch (const CLI::ParseError& error) {
    return misuse(error.what());
  }
  if (const std::vector<std::string> extra = parser_->app.remaining(); parser_->app.remaining_size() > 0) {
    return misuse(formatted("'{}' is not an argument of this command", extra[extra.front() == "--" ? 1 : 0]));
  }
  if (const CLI::Option* named = parser_->app.get_option_no_throw("-m"); named != nullptr && !named->empty()) {
    parser_->shift_positionals();
  }
  for (const auto& [declared, read] : parser_->readers) {
    if (declared->empty()) continue;
    const std::string name =
        declared->get_name() + (declared->get_envname().empty() ? "" : " or " + declared->get_envname());
    if (declared->count() > 1) return misuse(formatted("{} is given more than once", name));
    const auto automatic = parser_->automatic.find(declared);
    if (automatic != parser_->automatic.end() && automatic->second == declared->results().front()) continue;
    if (const Status taken = read(declared->results().front()); !taken) {
      return misuse(formatted("{}: {}", name, taken.error().message));
    }
  }
  if (parser_->required_model != nullptr && parser_->required_model->empty()) {
    return misuse("MODEL is missing: give a folder, a GGUF file or a hub id");
  }
  return {};
}

Failure CommandLine::misuse(std::string_view message) {
  outcome_ = Outcome::misused;
  return fail(ErrorKind::bad_input, "{}; see `{} --help`", message, parser_->app.get_name());
}

template <class T>
Result<T> CommandLine::parse_number(std::string_view given, Range<T> range) {
  T value{};
  const char* end = given.data() + given.size();
  const auto [stop, problem] = std::from_chars(given.data(), end, value);
  if (problem == std::errc() && stop == end && value >= range.least && value <= range.most) return value;  // NaN fails
  return fail(ErrorKind::bad_input, "'{}' is not a {} from {} to {}", given,
              std::is_integral_v<T> ? "whole number" : "number", range.least, range.most);
}

template Result<int> CommandLine::parse_number(std::string_view, Range<int>);
template Result<uint64_t> CommandLine::parse_number(std::string_view, Range<uint64_t>);
template Result<float> CommandLine::parse_number(std::string_view, Range<float>);

}  // namespace lanefold
