lanefold_library(hardware SOURCES cpu.cpp device.cpp PUBLIC lanefold_base)
