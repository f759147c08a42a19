add_subdirectory(hub)

lanefold_library(format SOURCES format.cpp gguf/names.cpp known_formats.cpp PUBLIC lanefold_base)
lanefold_library(checkpoint
  SOURCES config.cpp folder.cpp generation_config.cpp layouts.cpp renaming.cpp safetensors.cpp tensor.cpp
          gguf/file.cpp gguf/parts.cpp gguf/settings.cpp gguf/sparse_settings.cpp gguf/translation.cpp gguf/types.cpp
          quantized/bitnet.cpp quantized/grouped_codec.cpp quantized/mlx.cpp quantized/module.cpp
          quantized/quantized.cpp quantized/vendors.cpp
  PUBLIC lanefold_format)
