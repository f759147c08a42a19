#include "checkpoint/hub/http.h"

#include <curl/curl.h>

#include <array>

namespace lanefold::hub {
namespace {

constexpr long kMaxRedirects = 10;
constexpr long kConnectSeconds = 20;
constexpr long kBufferBytes = 512 << 10;

struct Transfer {
  CURL* curl;
  const BodySink& sink;
  uint64_t first_offset;
  uint64_t received = 0;
  Status sink_status;
};

int status_of(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return static_cast<int>(status);
}

size_t receive(char* piece, size_t /*item_bytes, always 1*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  const int status = status_of(transfer.curl);
  if (status != 200 && status != 206) return 0;  // an error page, of any length
  const uint64_t offset = (status == 206 ? transfer.first_offset : 0) + transfer.received;
  transfer.received += size;
  transfer.sink_status = transfer.sink(offset, {piece, size});
  return transfer.sink_status ? size : 0;
}

int is_unwanted(void* stop, curl_off_t /*to_receive*/, curl_off_t /*received*/, curl_off_t /*to_send*/,
                curl_off_t /*sent*/) {
  return static_cast<const std::stop_token*>(stop)->stop_requested() ? 1 : 0;
}

std::string next_page(CURL* curl) {
  curl_header* header = nullptr;
  if (curl_easy_header(curl, "Link", 0, CURLH_HEADER, -1, &header) != CURLHE_OK) return {};
  const std::string_view links = header->value;
  const size_t end = links.find(">; rel=\"next\"");
  if (end == std::string_view::npos) return {};
  const size_t start = links.rfind('<', end) + 1;
  return std::string(links.substr(start, end - start));
}

void apply(const NetworkSettings& settings, const std::string& url, CURL* curl) {
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "lanefold");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, settings.endpoint.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(settings.stall_seconds));
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kBufferBytes);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_unwanted);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &settings.stop);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);  // or it would change signal handlers under other threads
  if (!settings.certificate_file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, settings.certificate_file.c_str());
    curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, settings.certificate_file.c_str());
  }
  if (!settings.certificate_folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, settings.certificate_folder.c_str());
  // libcurl itself drops the token when a redirect changes the host, the port or the scheme.
  if (!settings.token.empty() && url.starts_with(settings.endpoint + "/")) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
  }
}

}  // namespace

Http::Http(NetworkSettings settings) : settings_(std::move(settings)), curl_(curl_easy_init(), curl_easy_cleanup) {}

Result<Response> Http::get(const std::string& url, uint64_t offset, const BodySink& sink) {
  CURL* curl = curl_.get();
  if (curl == nullptr) return Response{.broken = "libcurl could not start"};
  Transfer transfer{.curl = curl, .sink = sink, .first_offset = offset};
  std::array<char, CURL_ERROR_SIZE> detail{};
  apply(settings_, url, curl);
  if (offset > 0) curl_easy_setopt(curl, CURLOPT_RANGE, formatted("{}-", offset).c_str());
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  const CURLcode outcome = curl_easy_perform(curl);

  Response response{.status = status_of(curl), .next_page = next_page(curl)};
  if (outcome != CURLE_OK && outcome != CURLE_WRITE_ERROR) {
    response.broken = detail[0] != '\0' ? detail.data() : curl_easy_strerror(outcome);
  }
  curl_easy_reset(curl);  // forgets this call's pointers and token, and keeps the connections
  TRY(transfer.sink_status);
  TRY(check_wanted(settings_.stop));
  return response;
}

}  // namespace lanefold::hub
