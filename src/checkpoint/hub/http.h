#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"
#include "checkpoint/hub/settings.h"

namespace lanefold::hub {

/// Takes each piece of a body, with its offset in the file. A server that ignores a range starts again from 0.
using BodySink = std::function<Status(uint64_t offset, std::string_view piece)>;

struct Response {
  int status = 0;         // 0 if no server answered
  std::string broken;     // why the connection failed, perhaps part-way through the body; empty if it held
  std::string next_page;  // the URL in a `Link: <...>; rel="next"` header

  bool successful() const { return broken.empty() && (status == 200 || status == 206); }
};

/// GET requests that follow redirects and share connections. Only the settings' endpoint ever sees the token.
class Http {
 public:
  explicit Http(NetworkSettings settings);

  const NetworkSettings& settings() const { return settings_; }

  /// Asks for the bytes from `offset` on. Only a successful body reaches `sink`, and only the sink's error is an Error.
  Result<Response> get(const std::string& url, uint64_t offset, const BodySink& sink);

 private:
  NetworkSettings settings_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace lanefold::hub
