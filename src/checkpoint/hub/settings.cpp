#include "checkpoint/hub/settings.h"

#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>

#include "base/file.h"

namespace lanefold::hub {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxTokenBytes = 16 << 10;

// A packaged libcurl knows only the bundle of the machine that built it.
constexpr std::array kSystemCertificates{
    "/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu, Arch, Alpine
    "/etc/pki/tls/certs/ca-bundle.crt",    // Fedora, Red Hat
    "/etc/ssl/ca-bundle.pem",              // SUSE
    "/etc/ssl/cert.pem",
};

/// The first of these variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return {};
}

/// A service file or a Dockerfile sets a variable with no shell to expand its `~`.
fs::path path_variable(std::initializer_list<const char*> names) {
  const std::string value = variable(names);
  return value.starts_with("~/") ? variable({"HOME"}) + value.substr(1) : value;
}

/// HF_HOME or its default; empty for a user without a home.
fs::path home_folder() {
  if (fs::path folder = path_variable({"HF_HOME"}); !folder.empty()) return folder;
  if (const fs::path caches = path_variable({"XDG_CACHE_HOME"}); !caches.empty()) return caches / "huggingface";
  const fs::path home = variable({"HOME"});
  return home.empty() ? home : home / ".cache/huggingface";
}

Status read_token(NetworkSettings& settings) {
  std::string& token = settings.token;
  token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  settings.token_source = "HF_TOKEN";
  if (token.empty()) {
    fs::path file = path_variable({"HF_TOKEN_PATH"});
    if (file.empty() && !home_folder().empty()) file = home_folder() / "token";
    if (access(file.c_str(), F_OK) != 0) return {};
    token = TRY(read_text_file(file, kMaxTokenBytes));
    settings.token_source = file;
  }
  token.erase(token.find_last_not_of(" \t\r\n") + 1);
  token.erase(0, token.find_first_not_of(" \t\r\n"));
  if (std::ranges::all_of(token, [](char letter) { return letter > ' ' && letter <= '~'; })) return {};
  return fail(ErrorKind::bad_input, "the token in {} has a space or a line break inside it; give the token alone",
              settings.token_source);
}

std::string certificate_file() {
  std::string chosen = variable({"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"});
  if (!chosen.empty()) return chosen;
  const auto* found = std::ranges::find_if(kSystemCertificates, [](auto* file) { return access(file, R_OK) == 0; });
  return found == kSystemCertificates.end() ? "" : *found;
}

}  // namespace

Result<fs::path> cache_folder() {
  if (fs::path folder = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}); !folder.empty()) return folder;
  if (const fs::path home = home_folder(); !home.empty()) return home / "hub";
  return fail(ErrorKind::system, "HOME is not set, so the model cache has no place; set HF_HOME to a folder");
}

bool offline() {
  const std::string value = variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"},
                             [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; });
}

Result<NetworkSettings> network_settings(std::stop_token stop) {
  NetworkSettings settings{.endpoint = variable({"HF_ENDPOINT"}),
                           .certificate_file = certificate_file(),
                           .certificate_folder = variable({"SSL_CERT_DIR"}),
                           .stop = std::move(stop)};
  std::string& endpoint = settings.endpoint;
  if (endpoint.empty()) endpoint = "https://huggingface.co";
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    return fail(ErrorKind::bad_input, "HF_ENDPOINT is '{}'; it must begin with https:// or http://", endpoint);
  }
  if (const std::string seconds = variable({"HF_HUB_DOWNLOAD_TIMEOUT"}); !seconds.empty()) {
    const char* end = seconds.data() + seconds.size();
    const auto [rest, problem] = std::from_chars(seconds.data(), end, settings.stall_seconds);
    if (problem != std::errc() || rest != end || settings.stall_seconds < 1) {
      return fail(ErrorKind::bad_input, "HF_HUB_DOWNLOAD_TIMEOUT is '{}'; give a whole number of seconds", seconds);
    }
  }
  TRY(read_token(settings));
  return settings;
}

Status check_wanted(const std::stop_token& stop) {
  return stop.stop_requested() ? fail(ErrorKind::system, "the download was cancelled") : Status();
}

}  // namespace lanefold::hub
