#pragma once

// The fields that give tools, or ask for JSON.

#include <string_view>

#include "server/job.h"
#include "server/protocols/fields.h"

namespace lanefold::server {

/// Gives a tool as chat templates take it.
Json read_function(const Fields& function, std::string_view schema_name, Chat& chat);
/// Call it once the chat says what must be called.
void set_tools(const Fields& body, Json tools, Chat& chat);
/// `tools`, `tool_choice` and `parallel_tool_calls`. A function's members are in the object `inner`, unless that is
/// empty.
void read_openai_tools(const Fields& body, std::string_view inner, Chat& chat);

/// An object with a `type`, and perhaps a `schema`, which chat completions put inside `json_schema`.
void read_output_format(const Fields& format, Job& job);
/// `response_format`, and llama-server's `json_schema`.
void read_response_format(const Fields& body, Job& job);

}  // namespace lanefold::server
