#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "server/served_model.h"

namespace lanefold::server {

/// The grammar of a job's replies, or nothing if they are free. `prompt` is its rendered chat, if it has one. What a
/// schema asks and cannot be enforced is refused if the schema is strict, and else added to the job's notes.
Result<std::optional<Grammar>> grammar_of(Job& job, const ServedModel& model, std::string_view prompt);

std::shared_ptr<Constraint> follow(const Grammar& grammar);

}  // namespace lanefold::server
