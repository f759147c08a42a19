lanefold_test(engine SOURCES scheduler_test.cpp workload_test.cpp LIBRARIES lanefold_engine)
