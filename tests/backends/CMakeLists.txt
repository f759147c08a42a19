add_subdirectory(cpu)

# Seeded programs and batches, which the tests of ops and plans use too.
lanefold_library(test_programs SOURCES formats.cpp inputs.cpp transformer.cpp PUBLIC lanefold_plan)
target_include_directories(lanefold_test_programs PRIVATE ..)

lanefold_test(ports
  SOURCES attention_cases.cpp bounds.cpp devices.cpp draws_test.cpp linear_cases.cpp ports_test.cpp same_bits_test.cpp
          sampler_cases.cpp simple_cases.cpp tables_test.cpp walk.cpp
          linear_case.cpp products.cpp quantized_cases.cpp same_bits_quantized_test.cpp
  LIBRARIES lanefold_backends lanefold_test_programs)
if(TARGET lanefold_sim_sm_80)
  add_dependencies(ports_test lanefold_sim_sm_80) # loaded at run time
endif()
