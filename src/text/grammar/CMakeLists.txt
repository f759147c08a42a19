lanefold_library(schema SOURCES schema.cpp PUBLIC lanefold_base)
lanefold_library(grammar
  SOURCES grammar.cpp structure.cpp
  PUBLIC lanefold_reply lanefold_tokenizer
  PRIVATE lanefold_schema xgrammar)

# The work is XGrammar's, and JSON is slow to optimise.
foreach(library schema grammar)
  target_compile_options(lanefold_${library} PRIVATE -O1)
endforeach()
