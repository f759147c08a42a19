# XGrammar's C++ library, from its source. Its own build takes several times as long, and makes objects that only the
# same compiler can link. ./dev builds this folder by itself, once for all presets.
cmake_minimum_required(VERSION 3.25)
project(xgrammar LANGUAGES CXX)

set(source ${LANEFOLD_XGRAMMAR})
file(GLOB files ${source}/cpp/*.cc ${source}/cpp/converter_ext/*.cc ${source}/cpp/support/*.cc)
add_library(xgrammar STATIC ${files})
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(${source}/cpp/converter_ext/minimax_m3.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(xgrammar SYSTEM PUBLIC ${source}/include ${source}/3rdparty/dlpack/include
  PRIVATE ${source}/3rdparty/picojson)
# Its warnings go to src/text/grammar, which tells the client of them. They may quote a schema, so must not reach the log.
target_compile_definitions(xgrammar PRIVATE XGRAMMAR_LOG_CUSTOMIZE=1 XGRAMMAR_ENABLE_CPPTRACE=0
  XGRAMMAR_ENABLE_INTERNAL_CHECK=0)
target_compile_options(xgrammar PRIVATE -O1 -w)

if(PROJECT_IS_TOP_LEVEL)
  install(TARGETS xgrammar DESTINATION lib)
  install(DIRECTORY ${source}/include/ ${source}/3rdparty/dlpack/include/ DESTINATION include)
endif()
