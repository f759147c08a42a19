find_package(PkgConfig REQUIRED)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

lanefold_library(template
  SOURCES arguments.cpp budget.cpp chat_template.cpp conversation.cpp expression_parser.cpp fault.cpp filters.cpp
    formatting.cpp from_json.cpp interpreter.cpp lexer.cpp methods.cpp objects.cpp operators.cpp parser.cpp
    predicates.cpp printing.cpp scopes.cpp sequence_filters.cpp string_operations.cpp template_files.cpp text.cpp
    unicode.cpp value.cpp
  PUBLIC lanefold_base
  PRIVATE PkgConfig::utf8proc)
