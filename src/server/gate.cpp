#include "server/gate.h"

#include <arpa/inet.h>
#include <strings.h>

#include <algorithm>

namespace lanefold::server {
namespace {

/// From "name:8080" or "[::1]:8080".
std::string name_in(const std::string& host) {
  return host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':'));
}

bool is_address(const std::string& name) {
  in6_addr address{};
  return inet_pton(AF_INET, name.c_str(), &address) == 1 || inet_pton(AF_INET6, name.c_str(), &address) == 1;
}

bool same_name(const std::string& first, const std::string& second) {
  return first.size() == second.size() && strcasecmp(first.c_str(), second.c_str()) == 0;
}

bool is_listed(const std::vector<std::string>& list, const std::string& name) {
  return std::ranges::any_of(list, [&](const std::string& entry) { return entry == "*" || same_name(entry, name); });
}

/// Its time does not depend on how much of the key was guessed.
bool is_key(std::string_view key, std::string_view offered) {
  size_t difference = key.size() ^ offered.size();
  for (size_t i = 0; i < offered.size(); ++i) difference |= static_cast<uint8_t>(offered[i] ^ key[i % key.size()]);
  return difference == 0;
}

}  // namespace

bool is_loopback(const std::string& name) {
  return same_name(name, "localhost") || name == "::1" || (name.starts_with("127.") && is_address(name));
}

Outcome<void> Gate::check_host(const HttpRequest& request) const {
  const std::string name = name_in(request.header("Host"));
  // No browser leaves Host out, and an address cannot be pointed elsewhere.
  if (name.empty() || is_loopback(name) || is_listed(hosts, name)) return {};
  if (!on_loopback && (hosts.empty() || is_address(name))) return {};
  return refuse(403, "host_not_allowed",
                formatted("the host '{:.200}' is not this server's; allow it with --allowed-hosts", name));
}

Outcome<void> Gate::check_origin(const HttpRequest& request) const {
  const std::string origin = request.header("Origin");
  if (origin.empty() || is_listed(origins, origin)) return {};
  const std::string host = request.header("Host");
  const std::string name = name_in(host);
  const bool own = same_name(origin, "http://" + host) || same_name(origin, "https://" + host);
  if (own && (is_loopback(name) || is_address(name) || is_listed(hosts, name))) return {};
  return refuse(403, "origin_not_allowed",
                formatted("pages from '{:.200}' may not use this server; allow them with --cors-origins", origin));
}

Outcome<void> Gate::check_key(const HttpRequest& request) const {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string authorization = request.header("Authorization");
  const bool bears = strncasecmp(authorization.c_str(), kScheme.data(), kScheme.size()) == 0;
  for (const std::string& offered : {bears ? authorization.substr(kScheme.size()) : "", request.header("X-Api-Key")}) {
    if (std::ranges::any_of(keys, [&](const std::string& key) { return is_key(key, offered); })) return {};
  }
  if (keys.empty()) return {};
  return refuse(401, "invalid_api_key",
                "the API key is missing or wrong; send it as 'Authorization: Bearer KEY' or 'X-Api-Key: KEY'");
}

}  // namespace lanefold::server
