# The header alone: the package's own target would bring in TLS and compression, which the server does not use. A cross
# build finds it beside CLI11, which is only a header too.
find_path(LANEFOLD_HTTPLIB_FOLDER httplib.h HINTS ${CLI11_DIR}/../../../include REQUIRED)

lanefold_library(http SOURCES http.cpp PUBLIC lanefold_base Threads::Threads)
target_include_directories(lanefold_http SYSTEM PRIVATE ${LANEFOLD_HTTPLIB_FOLDER})

lanefold_library(protocols
  SOURCES protocols/chat_completions.cpp protocols/common_fields.cpp protocols/completions.cpp protocols/fields.cpp
    protocols/llama_completion.cpp protocols/messages.cpp protocols/responses.cpp protocols/structure_fields.cpp
    protocols/writer.cpp
  PUBLIC lanefold_reply lanefold_tokenizer)

include(${PROJECT_SOURCE_DIR}/cmake/WebLibraries.cmake)
set(web ${PROJECT_SOURCE_DIR}/web)
set(embedder ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake)
file(GLOB_RECURSE page CONFIGURE_DEPENDS ${web}/*.html ${web}/*.js ${web}/*.css ${web}/*.svg)
add_custom_command(OUTPUT page_files.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=page_files.cpp -DROOT=${web} "-DPAGE=${page}" "-DLIBRARIES=${LANEFOLD_WEB_LIBRARIES}"
    -P ${embedder}
  DEPENDS ${page} ${LANEFOLD_WEB_LIBRARIES} ${embedder}
  COMMENT "Embedding the web page" VERBATIM)
lanefold_library(page SOURCES page_files.cpp)
set_target_properties(lanefold_page PROPERTIES UNITY_BUILD OFF)

lanefold_library(serving
  SOURCES engine_thread.cpp estimate.cpp explained_tools.cpp generation.cpp loading.cpp pool.cpp reply_grammar.cpp
    served_model.cpp
  PUBLIC lanefold_engine lanefold_grammar lanefold_model_text lanefold_protocols Threads::Threads)

lanefold_library(catalog
  SOURCES catalog/catalog.cpp catalog/search.cpp catalog/suggestions.cpp catalog/verdict.cpp pulls.cpp
  PUBLIC lanefold_hub lanefold_serving)

lanefold_library(server
  SOURCES activity_routes.cpp catalog_routes.cpp gate.cpp generation_routes.cpp page_routes.cpp service.cpp
    speculation_routes.cpp status_routes.cpp text_routes.cpp
  PUBLIC lanefold_catalog lanefold_device_json lanefold_page)

# Their work is small beside a step's, and JSON and HTTP are slow to optimise.
foreach(library catalog http protocols server serving)
  target_compile_options(lanefold_${library} PRIVATE -O1)
endforeach()
