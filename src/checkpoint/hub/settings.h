#pragma once

#include <filesystem>
#include <stop_token>
#include <string>

#include "base/result.h"

// What the environment says about the hub, read as the huggingface_hub library reads it.
namespace lanefold::hub {

Result<std::filesystem::path> cache_folder();

bool offline();

struct NetworkSettings {
  std::string endpoint;            // without a closing slash
  std::string token;               // empty if there is none
  std::string token_source;        // the variable or file that gave it
  std::string certificate_file;    // empty for libcurl's own
  std::string certificate_folder;  // likewise
  int stall_seconds = 60;          // how long a silent connection is waited for
  std::stop_token stop;            // ends a transfer within a second, even a silent one
};

Result<NetworkSettings> network_settings(std::stop_token stop = {});

/// Fails once `stop` is asked for.
Status check_wanted(const std::stop_token& stop);

}  // namespace lanefold::hub
