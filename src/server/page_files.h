#pragma once

#include <span>
#include <string_view>

namespace lanefold::server {

struct PageFile {
  std::string_view name;  // under web/, or vendor/NAME for a library
  std::string_view contents;
};

/// cmake/EmbedPage.cmake writes its definition.
std::span<const PageFile> page_files();

}  // namespace lanefold::server
