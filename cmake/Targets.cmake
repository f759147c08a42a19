# Settings that every target shares, and the functions that declare targets.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Reading the headers is most of the time that a source file takes, so a target's files are compiled several at once.
option(CMAKE_UNITY_BUILD "Compile several source files as one" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)

# The build tree has the shape of an installation, so the program finds its GPU libraries the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/lanefold)
# An installed program keeps finding libraries that came from outside the system's folders.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

find_package(Threads REQUIRED)

add_library(lanefold_options INTERFACE)
target_include_directories(lanefold_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
# A compiler that fuses a multiply and an add as it pleases would make two kernels round the same sum differently.
set(lanefold_cxx_options -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)
if(LANEFOLD_WERROR)
  list(APPEND lanefold_cxx_options -Werror)
endif()
target_compile_options(lanefold_options INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${lanefold_cxx_options}>")
# GCC takes the files of a batch for headers, whose classes should not hold types of an unnamed namespace.
target_compile_options(lanefold_options INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)

if(LANEFOLD_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(LANEFOLD_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()
if(LANEFOLD_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_custom_target(fuzzers)
endif()

# lanefold_library(NAME SOURCES ... [PUBLIC libraries] [PRIVATE libraries]) makes the static library lanefold_NAME.
function(lanefold_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(lanefold_${name} STATIC ${arg_SOURCES})
  target_link_libraries(lanefold_${name} PUBLIC lanefold_options ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# lanefold_test(NAME SOURCES ... LIBRARIES ...) makes the GoogleTest program bin/NAME_test.
function(lanefold_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${arg_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name}_test PRIVATE -O1) # GoogleTest's macros are slow to optimise
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
  if(LANEFOLD_SANITIZE) # which has no simulated GPU
    set_tests_properties(${name} PROPERTIES ENVIRONMENT LANEFOLD_TEST_DEVICES=cpu)
  endif()
  add_dependencies(gtests ${name}_test)
endfunction()

# lanefold_fuzzer(NAME SOURCES ... LIBRARIES ...) makes the libFuzzer program bin/NAME_fuzz. Without LANEFOLD_FUZZ the
# sources are only compiled, which keeps them from rotting.
function(lanefold_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  string(REGEX REPLACE "_fuzz$" "" stem ${name})
  set(target ${stem}_fuzz)
  if(LANEFOLD_FUZZ)
    add_executable(${target} ${arg_SOURCES})
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${target})
    add_test(NAME ${target} COMMAND ${target} -max_total_time=${LANEFOLD_FUZZ_SECONDS} -timeout=20)
    set_tests_properties(${target} PROPERTIES LABELS fuzz)
  else()
    add_library(${target} OBJECT ${arg_SOURCES})
    target_compile_options(${target} PRIVATE -O0)
  endif()
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
endfunction()
