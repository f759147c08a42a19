# Gives the target xgrammar: an installed library, or else one built from its source.

set(LANEFOLD_XGRAMMAR "" CACHE PATH "Where XGrammar is installed, or its unpacked source archive")

if(EXISTS ${LANEFOLD_XGRAMMAR}/cpp/grammar.cc)
  add_subdirectory(${CMAKE_CURRENT_LIST_DIR}/xgrammar xgrammar EXCLUDE_FROM_ALL)
  return()
endif()
find_path(xgrammar_headers xgrammar/xgrammar.h HINTS ${LANEFOLD_XGRAMMAR}/include NO_CACHE)
find_library(xgrammar_library xgrammar HINTS ${LANEFOLD_XGRAMMAR}/lib NO_CACHE)
if(NOT xgrammar_headers OR NOT xgrammar_library)
  message(FATAL_ERROR "XGrammar, which enforces JSON schemas and tool calls, was not found. Get its source with\n"
                      "  pip download --no-deps --no-binary xgrammar xgrammar==0.2.8\n"
                      "and set LANEFOLD_XGRAMMAR to the unpacked folder, or build with ./dev.")
endif()
add_library(xgrammar INTERFACE IMPORTED GLOBAL)
target_include_directories(xgrammar INTERFACE ${xgrammar_headers})
target_link_libraries(xgrammar INTERFACE ${xgrammar_library} Threads::Threads)
