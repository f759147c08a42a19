cmake_minimum_required(VERSION 3.25)

# Defaults, which must precede project(). The kernels are vectorised by hand, so -O3 would only add compile time.
set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type")
set(CMAKE_CXX_FLAGS_RELEASE -O2 CACHE STRING "Flags for release builds")

project(lanefold VERSION 0.1.0 LANGUAGES CXX)

option(LANEFOLD_TESTS "Build the tests and the simulated GPU" OFF)
option(LANEFOLD_WERROR "Treat compiler warnings as errors" OFF)
option(LANEFOLD_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(LANEFOLD_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)
option(LANEFOLD_FUZZ "Link the fuzz targets with libFuzzer, which needs clang" OFF)
set(LANEFOLD_FUZZ_SECONDS 15 CACHE STRING "How long ctest runs each fuzz target")

include(GNUInstallDirs)
include(cmake/Targets.cmake)
include(cmake/XGrammar.cmake)

add_subdirectory(src/base)
add_subdirectory(src/checkpoint)
add_subdirectory(src/text)
add_subdirectory(src/hardware)
add_subdirectory(src/ops)
add_subdirectory(src/models)
add_subdirectory(src/plan)
add_subdirectory(src/backends)
add_subdirectory(src/engine)
add_subdirectory(src/server)
add_subdirectory(src/cli)

install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

if(LANEFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
