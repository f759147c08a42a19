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
Outcome<HttpResponse> show_models(const Call& call);
Outcome<HttpResponse> show_model(const Call& call);
Outcome<HttpResponse> props(const Call& call);
Outcome<HttpResponse> slots(const Call& call);
Outcome<HttpResponse> metrics(const Call& call);

// catalog_routes.cpp
Outcome<HttpResponse> show_catalog(const Call& call);
Outcome<HttpResponse> plan_listed(const Call& call);
Outcome<HttpResponse> load_listed(const Call& call);
Outcome<HttpResponse> unload_listed(const Call& call);
Outcome<HttpResponse> remove_listed(const Call& call);
Outcome<HttpResponse> start_pull(const Call& call);
Outcome<HttpResponse> list_pulls(const Call& call);
Outcome<HttpResponse> cancel_pull(const Call& call);

// activity_routes.cpp
Outcome<HttpResponse> show_activity(const Call& call);
Outcome<HttpResponse> show_kernels(const Call& call);
/// An object of the `device` in use, and all the machine's `devices`.
Json describe_devices(const Service& service);

// speculation_routes.cpp
Outcome<HttpResponse> show_draft_policy(const Call& call);

// page_routes.cpp
Outcome<HttpResponse> show_page(const Call& call);
Outcome<HttpResponse> show_page_file(const Call& call);

}  // namespace lanefold::server
