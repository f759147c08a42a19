lanefold_test(base SOURCES base_test.cpp LIBRARIES lanefold_base)
