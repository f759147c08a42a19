find_package(CLI11 REQUIRED)

# A library of its own, so that a change to the program's flags does not compile CLI11 again.
lanefold_library(command_line SOURCES command_line.cpp output.cpp PUBLIC lanefold_base PRIVATE CLI11::CLI11)
target_compile_options(lanefold_command_line PRIVATE -O1)

add_executable(lanefold
  cached_model.cpp
  input.cpp
  list.cpp
  main.cpp
  pull.cpp
  rm.cpp
  tokenize.cpp
)
target_compile_definitions(lanefold PRIVATE LANEFOLD_VERSION="${PROJECT_VERSION}")
target_compile_options(lanefold PRIVATE -O1) # nothing here is hot, and JSON is slow to optimise
target_link_libraries(lanefold PRIVATE lanefold_command_line lanefold_hub lanefold_tokenizer)
if(TARGET lanefold_cuda)
  add_dependencies(lanefold lanefold_cuda)
endif()
install(TARGETS lanefold)
