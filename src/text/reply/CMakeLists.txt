lanefold_library(reply
  SOURCES channels.cpp format.cpp gemma_call.cpp json_call.cpp piece_writer.cpp reply_parser.cpp stop_strings.cpp
    tagged_reply.cpp tools.cpp xml_call.cpp
  PUBLIC lanefold_template)
target_compile_options(lanefold_reply PRIVATE -O1) # it sees a few bytes a token, and JSON is slow to optimise
