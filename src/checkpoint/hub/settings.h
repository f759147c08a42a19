#pragma once

#include <filesystem>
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
};

Result<NetworkSettings> network_settings();

}  // namespace lanefold::hub
