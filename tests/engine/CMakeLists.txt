lanefold_test(engine SOURCES scheduler_test.cpp speculation_test.cpp workload_test.cpp LIBRARIES lanefold_engine)
lanefold_test(simulation SOURCES simulation_test.cpp LIBRARIES lanefold_engine) # alone, since it replaces operator new
