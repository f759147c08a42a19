lanefold_library(template SOURCES chat_template.cpp PUBLIC lanefold_base)
