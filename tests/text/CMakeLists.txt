add_subdirectory(tokenizer)
add_subdirectory(template)
add_subdirectory(reply)
