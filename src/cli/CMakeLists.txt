find_package(CLI11 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)

# A library of its own, so that a change to the program's flags does not compile CLI11 again.
lanefold_library(command_line SOURCES command_line.cpp output.cpp PUBLIC lanefold_base PRIVATE CLI11::CLI11)
target_compile_options(lanefold_command_line PRIVATE -O1)

add_executable(lanefold
  bench.cpp
  cached_model.cpp
  devices.cpp draft_flags.cpp
  estimate.cpp
  families.cpp
  formats.cpp
  generate.cpp
  generation_flags.cpp
  generator.cpp
  input.cpp
  inspect.cpp
  kernels.cpp
  line_editor.cpp
  list.cpp
  main.cpp
  perplexity.cpp
  pull.cpp
  rm.cpp
  run.cpp
  serve.cpp
  server_flags.cpp
  setup.cpp
  tokenize.cpp
  verify.cpp
)
target_compile_definitions(lanefold PRIVATE LANEFOLD_VERSION="${PROJECT_VERSION}")
target_compile_options(lanefold PRIVATE -O1) # nothing here is hot, and JSON is slow to optimise
target_link_libraries(lanefold PRIVATE lanefold_backends lanefold_command_line lanefold_http lanefold_hub
  lanefold_server PkgConfig::libedit)
foreach(loaded lanefold_cuda lanefold_rocm)
  if(TARGET ${loaded})
    add_dependencies(lanefold ${loaded})
  endif()
endforeach()
install(TARGETS lanefold)
