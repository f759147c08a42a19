#pragma once

#include <string>
#include <string_view>

#include "checkpoint/hub/http.h"
#include "checkpoint/hub/listing.h"

namespace lanefold::hub {

/// The hub's API for one model.
class Client {
 public:
  Client(NetworkSettings settings, std::string_view id) : http_(std::move(settings)), id_(id) {}

  const NetworkSettings& settings() const { return http_.settings(); }

  Result<std::string> newest_commit();
  Result<Listing> files_at(std::string_view commit);

  /// Sends a file to `sink` from `offset` on. A connection that breaks is taken up again where it broke.
  Status read_file(std::string_view commit, const RemoteFile& file, uint64_t offset, const BodySink& sink);

 private:
  /// Moves `url` on to the next page, or empties it after the last.
  Result<Json> read_page(std::string& url);
  Failure explain(const Response& response, std::string_view file_name) const;
  Failure not_a_hub(const Error& error) const;

  Http http_;
  std::string id_;
};

}  // namespace lanefold::hub
