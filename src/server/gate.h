#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/http.h"

namespace lanefold::server {

/// Who may use the server. A web page can send requests to the machine of whoever views it: Origin gives away a page
/// of another site, and Host one whose name has been pointed at this machine.
struct Gate {
  std::vector<std::string> keys;     // with none, no key is asked for
  std::vector<std::string> origins;  // beside the server's own; "*" allows all
  std::vector<std::string> hosts;    // beside localhost and loopback addresses; "*" allows all
  bool on_loopback = true;           // if not, the server has names that it cannot know, and `hosts` is optional

  Outcome<void> check_host(const HttpRequest& request) const;
  Outcome<void> check_origin(const HttpRequest& request) const;
  Outcome<void> check_key(const HttpRequest& request) const;
};

/// `name` is a host name or an address, without brackets or port.
bool is_loopback(const std::string& name);

}  // namespace lanefold::server
