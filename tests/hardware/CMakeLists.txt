lanefold_test(hardware SOURCES cpu_test.cpp LIBRARIES lanefold_hardware)
