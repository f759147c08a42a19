lanefold_test(hardware SOURCES budget_test.cpp coverage_test.cpp cpu_test.cpp report_test.cpp LIBRARIES lanefold_hardware)
lanefold_fuzzer(coverage SOURCES coverage_fuzz.cpp LIBRARIES lanefold_hardware)
