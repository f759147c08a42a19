find_package(PkgConfig REQUIRED)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
find_package(simdjson REQUIRED GLOBAL)

lanefold_library(tokenizer
  SOURCES added_tokens.cpp bpe.cpp gguf_vocabulary.cpp json_fields.cpp normalizer.cpp pipeline_json.cpp
    pre_tokenizer.cpp regex.cpp stream_decoder.cpp tokenizer.cpp tokenizer_class.cpp tokenizer_config.cpp
    tokenizer_json.cpp unicode.cpp vocabulary.cpp
  PUBLIC lanefold_base
  PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc simdjson::simdjson)
