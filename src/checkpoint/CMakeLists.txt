add_subdirectory(hub)

lanefold_library(format SOURCES format.cpp known_formats.cpp PUBLIC lanefold_base)
lanefold_library(checkpoint SOURCES config.cpp folder.cpp generation_config.cpp safetensors.cpp tensor.cpp PUBLIC lanefold_format)
