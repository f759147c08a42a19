add_subdirectory(cpu)

if(NOT TARGET lanefold_cpu)
  return()
endif()

lanefold_test(ports
  SOURCES attention_cases.cpp bounds.cpp devices.cpp inputs.cpp linear_cases.cpp ports_test.cpp sampler_cases.cpp
          simple_cases.cpp walk.cpp
  LIBRARIES lanefold_backends)
