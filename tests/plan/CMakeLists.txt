lanefold_test(plan SOURCES binding_test.cpp plan_test.cpp LIBRARIES lanefold_test_programs)
