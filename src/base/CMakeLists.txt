find_package(fmt REQUIRED GLOBAL)
find_package(tl-expected REQUIRED GLOBAL)
find_package(nlohmann_json 3.11 REQUIRED GLOBAL)

lanefold_library(base
  SOURCES file.cpp json.cpp log.cpp numbers.cpp result.cpp sizes.cpp
  PUBLIC fmt::fmt tl::expected nlohmann_json::nlohmann_json)
set_source_files_properties(result.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # <fmt/format.h> must precede any use
