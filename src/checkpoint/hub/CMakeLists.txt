find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

lanefold_library(hub
  SOURCES cache.cpp client.cpp download.cpp http.cpp gguf_choice.cpp hub.cpp listing.cpp progress.cpp settings.cpp
  PUBLIC lanefold_base
  PRIVATE lanefold_format CURL::libcurl OpenSSL::Crypto)
