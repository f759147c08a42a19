# A source's language is set for each folder, so the kernels are HIP here and CUDA in the folder above.
set_source_files_properties(${kernels} PROPERTIES LANGUAGE HIP)
set(trial ${kernels})
list(FILTER trial INCLUDE REGEX "/probes.cu$")
list(REMOVE_ITEM kernels ${trial})

# For host C++ that calls HIP's runtime. The folder holds HIP's headers alone, since a ROCm's include/ may also hold
# other versions of our libraries.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/include)
file(CREATE_LINK ${rocm_root}/include/hip ${CMAKE_CURRENT_BINARY_DIR}/include/hip SYMBOLIC)
add_library(lanefold_hip_headers INTERFACE)
target_include_directories(lanefold_hip_headers SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_compile_definitions(lanefold_hip_headers INTERFACE __HIP_PLATFORM_AMD__)

# Kernels view memory in many widths. The other options, -ffp-contract=off among them, are those of all our C++.
# A bare -Werror would stop at the notice that some compilers give of the code object version of generic targets.
list(TRANSFORM lanefold_cxx_options REPLACE "^-Werror$" "-Werror=all;-Werror=shadow" OUTPUT_VARIABLE hip_options)
add_compile_options("$<$<COMPILE_LANGUAGE:HIP>:${hip_options};-fno-strict-aliasing>")
# Past this size clang ignores UNROLL, and the arrays that the loop indexes move from registers to memory.
add_compile_options("$<$<COMPILE_LANGUAGE:HIP>:SHELL:-mllvm -pragma-unroll-threshold=131072>")

add_library(lanefold_hip OBJECT ${kernels} probe.cpp runtime.cpp)
target_link_libraries(lanefold_hip PRIVATE lanefold_gpu_host lanefold_hip_headers)

# A library that says that it is built for the targets given, and whose trial kernel is.
function(lanefold_rocm_library target name)
  lanefold_gpu_library(${target} ${name} ${trial})
  list(JOIN ARGN "," built_for)
  target_compile_definitions(${target} PRIVATE LANEFOLD_BUILT_FOR="${built_for}")
  target_link_libraries(${target} PRIVATE lanefold_hip ${hip_runtime})
  set_target_properties(${target} PROPERTIES HIP_ARCHITECTURES "${ARGN}" LINKER_LANGUAGE CXX)
endfunction()

lanefold_rocm_library(lanefold_rocm rocm ${rocm_targets})
install(TARGETS lanefold_rocm LIBRARY DESTINATION lib/lanefold)

if(LANEFOLD_TESTS)
  # The list and the trial are all that decides coverage, so the tests of narrow builds share the other kernels.
  foreach(narrow gfx1100 gfx11-generic)
    if(narrow IN_LIST rocm_targets)
      lanefold_rocm_library(lanefold_rocm_${narrow} rocm-${narrow} ${narrow})
    endif()
  endforeach()
  add_subdirectory(${PROJECT_SOURCE_DIR}/tests/hardware/hip ${PROJECT_BINARY_DIR}/tests/hardware/hip)
endif()
