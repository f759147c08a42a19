lanefold_test(ops SOURCES ops_test.cpp LIBRARIES lanefold_test_programs)
