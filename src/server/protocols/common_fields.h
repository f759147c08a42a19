#pragma once

// The fields that several protocols spell alike. read_job() reads those that all of them take, such as the sampling.

#include <string>
#include <string_view>
#include <vector>

#include "server/job.h"
#include "server/protocols/fields.h"

namespace lanefold::server {

/// Each overrides what was read before it. -1 means no limit of the request's own.
void read_max_tokens(const Fields& body, std::string_view name, Job& job);
void read_choices(const Fields& body, std::string_view name, Job& job);

/// A string or an array of them.
void read_stops(const Fields& body, std::string_view name, Job& job);
std::vector<TokenId> read_token_ids(const Fields& body, std::string_view name, const Defaults& defaults);
/// `prompt`: a text, an array of token ids and texts, or an array of either.
void read_prompts(const Fields& body, const Defaults& defaults, Job& job);

/// A string, or an array of text parts, which are joined by line ends.
std::string read_content(const Fields& owner, std::string_view name);
/// Refuses a part that is not text.
void append_text_part(const Fields& part, std::string& text);

/// OpenAI's level of effort, where "none" switches thinking off and any other switches it on.
void read_effort(const Fields& owner, std::string_view name, Chat& chat);

}  // namespace lanefold::server
