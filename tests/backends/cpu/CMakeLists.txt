lanefold_test(cpu SOURCES cpu_backend_test.cpp team_test.cpp LIBRARIES lanefold_cpu lanefold_test_programs)

if(LANEFOLD_SANITIZE) # under which the port tests take minutes, and the widest vectors are the likeliest to overrun
  return()
endif()

# The tests of every back end run on the best instruction set. These run them again on each of the lesser ones.
foreach(disabled zen3 zen4 avx512_bf16 avx512 avx2)
  set(when CONFIGURATIONS All)
  if(disabled STREQUAL avx512) # which leaves AVX2, the commonest
    unset(when)
  endif()
  add_test(NAME ports_without_${disabled} COMMAND ports_test --gtest_filter=*/cpu ${when})
  set_tests_properties(ports_without_${disabled} PROPERTIES
    ENVIRONMENT "LANEFOLD_TEST_DEVICES=cpu;LANEFOLD_DISABLE=${disabled}")
endforeach()
