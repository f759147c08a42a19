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

lanefold_library(server
  SOURCES engine_thread.cpp explained_tools.cpp gate.cpp generation.cpp generation_routes.cpp loading.cpp
    reply_grammar.cpp served_model.cpp service.cpp status_routes.cpp text_routes.cpp
  PUBLIC lanefold_device_json lanefold_engine lanefold_grammar lanefold_model_text lanefold_protocols Threads::Threads)

# Their work is small beside a step's, and JSON and HTTP are slow to optimise.
foreach(library http protocols server)
  target_compile_options(lanefold_${library} PRIVATE -O1)
endforeach()
