cmake_minimum_required(VERSION 3.25)
project(lanefold VERSION 0.1.0 LANGUAGES CXX)

option(LANEFOLD_TESTS "Build the tests and the simulated GPU" OFF)
option(LANEFOLD_WERROR "Treat compiler warnings as errors" OFF)

include(GNUInstallDirs)
include(cmake/Targets.cmake)

add_subdirectory(src/base)
add_subdirectory(src/checkpoint)
add_subdirectory(src/text)
add_subdirectory(src/hardware)
add_subdirectory(src/ops)
add_subdirectory(src/models)
add_subdirectory(src/plan)
add_subdirectory(src/backends)
add_subdirectory(src/engine)
add_subdirectory(src/cli)

if(LANEFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
