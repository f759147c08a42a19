// The web page's files, which are part of the program.

#include <algorithm>
#include <array>

#include "server/page_files.h"
#include "server/routes.h"

namespace lanefold::server {
namespace {

/// The page may use its own files and call its own server, and nothing else.
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

struct MediaType {
  std::string_view extension;
  const char* name;
};

constexpr auto kMediaTypes = std::to_array<MediaType>({{".html", "text/html; charset=utf-8"},
                                                       {".js", "text/javascript; charset=utf-8"},
                                                       {".css", "text/css; charset=utf-8"},
                                                       {".svg", "image/svg+xml"}});

Outcome<HttpResponse> respond_with_file(std::string_view name) {
  const auto file = std::ranges::find(page_files(), name, &PageFile::name);
  const auto* type =
      std::ranges::find_if(kMediaTypes, [&](const MediaType& each) { return name.ends_with(each.extension); });
  if (file == page_files().end() || type == kMediaTypes.end()) {
    return refuse(404, "unknown_file", formatted("the page has no file {:.200}", name));
  }
  return HttpResponse{.content_type = type->name,
                      .body = std::string(file->contents),
                      .headers = {{"Content-Security-Policy", kPagePolicy}, {"Referrer-Policy", "no-referrer"}}};
}

}  // namespace

Outcome<HttpResponse> show_page(const Call& /*call*/) { return respond_with_file("index.html"); }

Outcome<HttpResponse> show_page_file(const Call& call) { return respond_with_file(call.rest_of_path()); }

}  // namespace lanefold::server
