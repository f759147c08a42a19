find_package(hwy 1.3 REQUIRED GLOBAL)

set(kernels attention code_linear linear recurrent rope rowwise sample)
list(TRANSFORM kernels REPLACE "(.+)" "kernels/\\1.cpp")
set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # Highway includes each again and again

lanefold_library(cpu
  SOURCES code_panels.cpp cpu_backend.cpp instruction_set.cpp panels.cpp ports.cpp product.cpp route.cpp team.cpp ${kernels}
  PUBLIC lanefold_plan Threads::Threads
  PRIVATE hwy::hwy)

# Each kernel is compiled once for every target that is left: those that instruction_set.cpp names.
target_compile_definitions(lanefold_cpu PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_SPR|HWY_AVX10_2|HWY_NEON|HWY_NEON_BF16|HWY_ALL_SVE)")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64) # for prefetch_to_write; CPUs that lack the instruction pass over it
  target_compile_options(lanefold_cpu PRIVATE -mprfchw)
endif()
if(hwy_VERSION VERSION_LESS 1.4) # which added the count of vector registers
  target_compile_definitions(lanefold_cpu PRIVATE "HWY_REGISTERS=(HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 16 : 32)")
endif()
