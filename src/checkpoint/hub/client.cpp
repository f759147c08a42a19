#include "checkpoint/hub/client.h"

#include <chrono>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/sizes.h"

namespace lanefold::hub {
namespace {

constexpr int kMaxPages = 100;  // of 1,000 files each
constexpr int kMaxFruitlessTries = 4;
constexpr std::chrono::milliseconds kFirstPause{250};

bool is_busy(const Response& response) { return response.status == 429 || response.status >= 500; }

}  // namespace

Result<std::string> Client::newest_commit() {
  std::string url = formatted("{}/api/models/{}/revision/main", http_.settings().endpoint, id_);
  Result<std::string> commit = parse_commit(TRY(read_page(url)));
  if (!commit) return not_a_hub(commit.error());
  return commit;
}

Result<Listing> Client::files_at(std::string_view commit) {
  Listing listing;
  std::string url = formatted("{}/api/models/{}/tree/{}?recursive=true", http_.settings().endpoint, id_, commit);
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == kMaxPages) return fail(ErrorKind::bad_input, "{} lists over {} pages of files", id_, kMaxPages);
    if (Status parsed = parse_tree_page(TRY(read_page(url)), listing); !parsed) return not_a_hub(parsed.error());
  }
  return listing;
}

Status Client::read_file(std::string_view commit, const RemoteFile& file, uint64_t offset, const BodySink& sink) {
  const std::string url = formatted("{}/{}/resolve/{}/{}", http_.settings().endpoint, id_, commit, file.name);
  const BodySink counting_sink = [&](uint64_t place, std::string_view piece) -> Status {
    offset = place + piece.size();
    if (offset <= file.size) return sink(place, piece);
    return fail(ErrorKind::system, "the server sent more of {} than its {} bytes; check HF_ENDPOINT and any proxy",
                file.name, with_commas(file.size));
  };
  uint64_t furthest = offset;
  int fruitless = 0;
  while (offset < file.size) {
    Response response = TRY(http_.get(url, offset, counting_sink));
    if (offset == file.size) break;
    if (response.successful()) response.broken = formatted("it ended {} bytes early", with_commas(file.size - offset));
    fruitless = offset > furthest ? 0 : fruitless + 1;
    furthest = std::max(furthest, offset);
    const bool passing = !response.broken.empty() || is_busy(response);
    if (!passing || fruitless == kMaxFruitlessTries) return explain(response, file.name);
    std::this_thread::sleep_for(kFirstPause * (1 << fruitless));
  }
  return {};
}

Result<Json> Client::read_page(std::string& url) {
  std::string body;
  const Response response = TRY(http_.get(url, 0, [&](uint64_t /*offset*/, std::string_view piece) -> Status {
    body += piece;
    if (body.size() <= kMaxJsonFileBytes) return {};
    return not_a_hub({ErrorKind::bad_input, "it is larger than " + in_binary_units(kMaxJsonFileBytes)});
  }));
  if (!response.successful()) return explain(response, "");
  url = response.next_page;
  Result<Json> page = parse_json(body);
  if (!page) return not_a_hub(page.error());
  return page;
}

Failure Client::explain(const Response& response, std::string_view file_name) const {
  const NetworkSettings& settings = http_.settings();
  const std::string& hub = settings.endpoint;
  const bool listing = file_name.empty();
  const int status = response.status;
  if (!response.broken.empty()) {
    if (!listing) {
      return fail(ErrorKind::system, "the download of {} broke off ({}); run the command again to resume it", file_name,
                  response.broken);
    }
    return fail(ErrorKind::system, "cannot reach {} for {} ({}); check the network, the proxy and SSL_CERT_FILE", hub,
                id_, response.broken);
  }
  if (status == 401 && !settings.token.empty()) {
    return fail(ErrorKind::system, "{} refused the token in {} (HTTP 401); replace it, or remove it for a public model",
                hub, settings.token_source);
  }
  // The hub answers 401 for a model that does not exist, so as not to reveal which private ones do.
  if (listing && (status == 401 || status == 404)) {
    return fail(ErrorKind::not_found,
                "'{}' is neither a folder here nor a model at {} (HTTP {}); check the spelling, or set HF_TOKEN if it "
                "is private",
                id_, hub, status);
  }
  if (status == 401 || status == 403) {
    return fail(ErrorKind::system,
                "access to {0} is denied (HTTP {1}); if it is gated, accept its terms at {2}/{0} and set HF_TOKEN", id_,
                status, hub);
  }
  return fail(ErrorKind::system, "{} answered HTTP {} for {}; {}", hub, status, listing ? id_ : file_name,
              is_busy(response) ? "try again later" : "check HF_ENDPOINT and any proxy");
}

Failure Client::not_a_hub(const Error& error) const {
  return fail(ErrorKind::system, "the answer of {} about {} makes no sense: {}; check HF_ENDPOINT and any proxy",
              http_.settings().endpoint, id_, error.message);
}

}  // namespace lanefold::hub
