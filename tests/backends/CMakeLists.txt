add_subdirectory(cpu)

# Seeded programs and batches, which the tests of ops and plans use too.
lanefold_library(test_programs SOURCES formats.cpp inputs.cpp transformer.cpp PUBLIC lanefold_plan)
target_include_directories(lanefold_test_programs PRIVATE ..)

lanefold_test(ports
  SOURCES attention_cases.cpp bounds.cpp devices.cpp draws_test.cpp linear_cases.cpp ports_test.cpp same_bits_test.cpp
          sampler_cases.cpp simple_cases.cpp tables_test.cpp walk.cpp
          linear_case.cpp products.cpp quantized_cases.cpp same_bits_quantized_test.cpp
          expert_cases.cpp recurrent_cases.cpp
  LIBRARIES lanefold_backends lanefold_test_programs)

# ports_on(NAME DEVICE FILTER [CONFIGURATIONS All]). Those of All run only under `ctest --build-config All`.
function(ports_on name device filter)
  add_test(NAME ports_${name} COMMAND ports_test --gtest_filter=${filter} ${ARGN})
  set_tests_properties(ports_${name} PROPERTIES ENVIRONMENT LANEFOLD_TEST_DEVICES=${device})
endfunction()

if(CMAKE_CROSSCOMPILING)
  ports_on(neon cpu Ports.*)
endif()
if(NOT TARGET lanefold_sim_sm_80)
  return()
endif()

# The simulated GPUs are loaded at run time.
add_dependencies(ports_test lanefold_sim_sm_80)
add_dependencies(gtests lanefold_sim_gfx942)

# The samplers use no matrix fragments, so that their draws are the same on every target of one wave width.
ports_on(gfx942 sim:gfx942 Ports.*)
ports_on(gfx942_same_bits sim:gfx942 SameBits.*:Draws.* CONFIGURATIONS All)
ports_on(gfx1151 sim:gfx1151 Ports.*:SameBits.* CONFIGURATIONS All)
ports_on(gfx1201 sim:gfx1201 Ports.*:SameBits.* CONFIGURATIONS All)
# Each of its matrix products takes 64 shuffles, which are slow to simulate.
ports_on(gfx1030 sim:gfx1030 Ports.LinearFusions/*:Ports.AttentionParts/* CONFIGURATIONS All)
ports_on(gfx942_reversed sim:gfx942 Ports.* CONFIGURATIONS All)
set_property(TEST ports_gfx942_reversed APPEND PROPERTY ENVIRONMENT LANEFOLD_SIM_REVERSED=1)
