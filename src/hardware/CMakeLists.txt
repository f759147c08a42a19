lanefold_library(hardware SOURCES device.cpp PUBLIC lanefold_base)
