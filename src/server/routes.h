#pragma once

// The handlers that service.cpp's table names.

#include "server/service.h"

namespace lanefold::server {

inline HttpResponse json_response(const Json& json) { return {.body = to_text(json)}; }

// generation_routes.cpp
Outcome<HttpResponse> generate(const Call& call, const Protocol& protocol);

// text_routes.cpp
Outcome<HttpResponse> tokenize(const Call& call);
Outcome<HttpResponse> detokenize(const Call& call);
Outcome<HttpResponse> apply_template(const Call& call);
Outcome<HttpResponse> count_tokens(const Call& call);

// status_routes.cpp
Outcome<HttpResponse> health(const Call& call);
Outcome<HttpResponse> list_models(const Call& call);
Outcome<HttpResponse> show_model(const Call& call);
Outcome<HttpResponse> props(const Call& call);
Outcome<HttpResponse> slots(const Call& call);
Outcome<HttpResponse> metrics(const Call& call);

}  // namespace lanefold::server
