#include "server/protocols/common_fields.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "engine/workload.h"
#include "server/protocols/protocol.h"
#include "server/protocols/structure_fields.h"

namespace lanefold::server {
namespace {

constexpr size_t kMostStops = 256;
constexpr size_t kLongestStop = 1024;  // bytes
constexpr size_t kMostVariables = 256;

/// Fields of other servers that would change the result, each with the one value at which it does not.
struct Lacking {
  std::string_view name;
  std::string_view neutral = "null";
};

constexpr auto kLacking = std::to_array<Lacking>({
    // clang-format off
    {"top_logprobs", "0"}, {"n_probs", "0"}, {"prompt_logprobs"}, {"best_of", "1"},
    {"grammar", R"("")"}, {"structured_outputs"}, {"guided_json"}, {"guided_regex"}, {"guided_choice"},
    {"guided_grammar"}, {"allowed_token_ids"}, {"bad_words", "[]"}, {"min_tokens", "0"}, {"use_beam_search", "false"},
    {"typical_p", "1"}, {"tfs_z", "1"}, {"top_a", "0"}, {"top_n_sigma", "-1"}, {"mirostat", "0"}, {"min_keep", "0"},
    {"dry_multiplier", "0"}, {"xtc_probability", "0"}, {"dynatemp_range", "0"}, {"n_indent", "0"}, {"lora", "[]"},
    {"t_max_predict_ms", "0"}, {"suffix", R"("")"}, {"truncate_prompt_tokens"}, {"include_stop_str_in_output", "false"},
    {"skip_special_tokens", "true"}, {"chat_template"}, {"add_generation_prompt", "true"}, {"functions", "[]"},
    {"audio"}, {"modalities", R"(["text"])"}, {"web_search_options"}, {"mcp_servers", "[]"}, {"container"},
    {"previous_response_id"}, {"conversation"}, {"background", "false"}, {"stop", "[]"}, {"stop_sequences", "[]"},
    // clang-format on
});

void refuse_what_is_lacking(const Fields& body) {
  for (const auto& [name, neutral] : kLacking) {
    if (body.has_read(name)) continue;
    const Json* given = body.value(name);
    if (given == nullptr || *given == *parse_json(neutral)) continue;
    body.lack(name, neutral == "null" ? "" : formatted("other than {}", neutral));
  }
}

uint64_t read_seed(const Fields& body, const Defaults& defaults) {
  const Json* seed = body.value("seed");
  if (seed != nullptr && !seed->is_number_integer()) body.refuse("seed", "must be a whole number of 64 bits");
  if (seed != nullptr && seed->is_number_integer() && (seed->is_number_unsigned() || *seed != -1)) {
    return seed->get<uint64_t>();
  }
  return defaults.has_seed ? defaults.settings.sampling.seed : std::random_device()();
}

void read_sampling(const Fields& body, const Defaults& defaults, Job& job) {
  Sampling& sampling = job.settings.sampling;
  const bool wants_variety = job.choices > 1 || body.peek("top_k") || body.peek("top_p") || body.peek("min_p");
  sampling.temperature = body.number("temperature", 0, 1000)
                             .value_or(wants_variety ? defaults.temperature_to_sample : sampling.temperature);
  sampling.top_k = std::max(0, body.integer("top_k", -1, kUnlimited).value_or(sampling.top_k));
  sampling.top_p = body.number("top_p", 0, 1).value_or(sampling.top_p);
  sampling.min_p = body.number("min_p", 0, 1).value_or(sampling.min_p);
  sampling.seed = read_seed(body, defaults);
  if (sampling.temperature > 0) return;
  for (const std::string_view name : {"top_k", "top_p", "min_p", "seed"}) body.ignore(name);
}

void read_penalties(const Fields& body, Penalties& penalties) {
  for (const std::string_view name : {"repetition_penalty", "repeat_penalty"}) {
    penalties.repetition = body.number(name, 0.01, 100).value_or(penalties.repetition);
  }
  penalties.presence = body.number("presence_penalty", -100, 100).value_or(penalties.presence);
  penalties.frequency = body.number("frequency_penalty", -100, 100).value_or(penalties.frequency);
  const int window = body.integer("repeat_last_n", -1, kUnlimited).value_or(penalties.window);
  penalties.window = window < 0 ? kUnlimited : window;
}

void read_stop_tokens(const Fields& body, const Defaults& defaults, Job& job) {
  std::vector<TokenId>& stop_tokens = job.settings.stop_tokens;
  job.ignores_eos = body.flag("ignore_eos").value_or(defaults.ignores_eos);
  if (job.ignores_eos) stop_tokens.clear();
  const std::vector<TokenId> more = read_token_ids(body, "stop_token_ids", defaults);
  if (more.size() > kMostStops) body.refuse("stop_token_ids", formatted("may hold at most {} ids", kMostStops));
  stop_tokens.insert(stop_tokens.end(), more.begin(), more.end());
}

void read_chat_options(const Fields& body, Chat& chat) {
  if (chat.messages.empty()) return body.refuse("messages", "must hold at least one message");
  if (chat.continues && (chat.messages.back().role != "assistant" || !chat.messages.back().calls.empty())) {
    body.refuse("messages", "can be continued only from an assistant's text, and a tool call needs its result");
  }
  const Json* variables = body.value("chat_template_kwargs");
  if (variables == nullptr) return;
  if (!variables->is_object() || variables->size() > kMostVariables) {
    return body.refuse("chat_template_kwargs", formatted("must be an object of at most {} members", kMostVariables));
  }
  chat.variables = std::make_shared<Json>(*variables);
}

bool is_token_id(const Json& item, const Defaults& defaults) {
  return item.is_number_unsigned() && item.get<uint64_t>() < static_cast<uint64_t>(defaults.vocabulary);
}

/// OpenAI's are an object of ids, and llama-server's an array of pairs, in which `false` forbids a token.
void read_biases(const Fields& body, const Defaults& defaults, std::vector<Bias>& biases) {
  constexpr double kLargestBias = 100;
  const Json* given = body.value("logit_bias");
  if (given == nullptr) return;
  if (!given->is_structured() || given->size() > kMostBiases) {
    return body.refuse("logit_bias", formatted("must be an object of at most {} biases", kMostBiases));
  }
  for (const auto& item : given->items()) {
    Json pair = item.value();
    if (given->is_object()) pair = Json::array({parse_json(item.key()).value_or(Json()), item.value()});
    const bool whole = pair.is_array() && pair.size() == 2 && is_token_id(pair[0], defaults);
    if (!whole || !(pair[1] == false || (pair[1].is_number() && std::abs(pair[1].get<double>()) <= kLargestBias)) ||
        std::ranges::count(biases, pair[0].get<TokenId>(), &Bias::token) > 0) {
      return body.refuse("logit_bias", formatted("must give token ids from 0 to {} one bias each, from -100 to 100",
                                                 defaults.vocabulary - 1));
    }
    biases.push_back({pair[0].get<TokenId>(), pair[1].is_number() ? pair[1].get<float>() : -INFINITY});
  }
}

RawPrompt read_prompt(const Fields& body, const Json& given, const Defaults& defaults) {
  RawPrompt prompt;
  for (const Json& part : given) {  // which gives a lone value once
    if (part.is_string() && !given.is_object()) {
      prompt.emplace_back(part.get<std::string>());
    } else if (is_token_id(part, defaults) && given.is_array()) {
      prompt.emplace_back(part.get<TokenId>());
    } else {
      body.refuse("prompt", formatted("must be made of texts and token ids from 0 to {}", defaults.vocabulary - 1));
      break;
    }
  }
  return prompt;
}

}  // namespace

Result<Job> read_job(const Protocol& protocol, const Fields& body, const Defaults& defaults, std::string_view model) {
  Job job{.settings = defaults.settings};
  protocol.read(body, defaults, job);
  if (job.chat) read_chat_options(body, *job.chat);
  if (job.prompts.size() * job.choices > kMostCompletions) {
    body.refuse("prompt", formatted("and n ask for more than the limit of {} completions", kMostCompletions));
  }
  if (body.text("model") != model) body.ignore("model");
  job.stream = body.flag("stream").value_or(false);
  const bool caches = body.flag("cache_prompt").value_or(job.settings.keep_prefix);
  if (caches && !job.settings.keep_prefix) body.ignore("cache_prompt");
  job.settings.keep_prefix = caches && job.settings.keep_prefix;
  read_sampling(body, defaults, job);
  read_penalties(body, job.settings.penalties);
  read_stop_tokens(body, defaults, job);
  read_biases(body, defaults, job.settings.biases);
  read_response_format(body, job);
  refuse_what_is_lacking(body);
  TRY(body.status());
  job.ignored_fields = body.ignored();
  return job;
}

void read_max_tokens(const Fields& body, std::string_view name, Job& job) {
  const int limit = body.integer(name, -1, kUnlimited).value_or(-1);
  if (limit >= 0) job.settings.max_tokens = limit;
}

void read_choices(const Fields& body, std::string_view name, Job& job) {
  job.choices = body.integer(name, 1, kMostCompletions).value_or(job.choices);
}

void read_stops(const Fields& body, std::string_view name, Job& job) {
  const Json* stops = body.value(name);
  if (stops == nullptr) return;
  for (const Json& stop : *stops) {
    const std::string* text = stops->is_object() ? nullptr : stop.get_ptr<const std::string*>();
    if (text == nullptr || text->empty() || text->size() > kLongestStop || stops->size() > kMostStops) {
      return body.refuse(name, formatted("must be at most {} strings of 1 to {} bytes", kMostStops, kLongestStop));
    }
    job.stops.push_back(*text);
  }
}

std::vector<TokenId> read_token_ids(const Fields& body, std::string_view name, const Defaults& defaults) {
  const Json* ids = body.value(name);
  if (ids == nullptr) return {};
  const auto fits = [&](const Json& id) { return is_token_id(id, defaults); };
  if (ids->is_array() && std::all_of(ids->begin(), ids->end(), fits)) return ids->get<std::vector<TokenId>>();
  body.refuse(name, formatted("must be an array of token ids from 0 to {}", defaults.vocabulary - 1));
  return {};
}

void read_prompts(const Fields& body, const Defaults& defaults, Job& job) {
  const Json* given = body.value("prompt");
  if (given == nullptr) return body.require("prompt");
  const bool has_ids = std::any_of(given->begin(), given->end(), [](const Json& item) { return item.is_number(); });
  if (!given->is_array() || given->empty() || has_ids)
    return job.prompts.push_back(read_prompt(body, *given, defaults));
  if (given->size() > kMostCompletions) {
    return body.refuse("prompt", formatted("may hold at most {} prompts", kMostCompletions));
  }
  for (const Json& prompt : *given) job.prompts.push_back(read_prompt(body, prompt, defaults));
}

void append_text_part(const Fields& part, std::string& text) {
  const std::string type = part.required_text("type");
  if (type != "text" && type != "input_text" && type != "output_text" && type != "reasoning_text") {
    return part.lack("type", formatted("'{:.64}' (the model takes only text)", type));
  }
  part.skip({"annotations", "logprobs", "citations"});
  text += (text.empty() ? "" : "\n") + part.required_text("text");
}

std::string read_content(const Fields& owner, std::string_view name) {
  const Json* content = owner.peek(name);
  if (content == nullptr || !content->is_array()) return owner.text(name).value_or("");
  std::string text;
  for (const Fields& part : owner.objects(name)) append_text_part(part, text);
  return text;
}

void read_effort(const Fields& owner, std::string_view name, Chat& chat) {
  const std::string effort = owner.word(name, {"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  if (effort.empty()) return;
  chat.thinking = {effort != "none", owner.path_of(name)};
  chat.effort = {effort, owner.path_of(name)};
}

}  // namespace lanefold::server
