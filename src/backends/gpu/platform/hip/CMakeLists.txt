# A source's language is set for each folder, so the kernels are HIP here and CUDA in the folder above.
set_source_files_properties(${kernels} PROPERTIES LANGUAGE HIP)

# For host C++ that calls HIP's runtime. The folder holds HIP's headers alone, since a ROCm's include/ may also hold
# other versions of our libraries.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/include)
file(CREATE_LINK ${rocm_root}/include/hip ${CMAKE_CURRENT_BINARY_DIR}/include/hip SYMBOLIC)
add_library(lanefold_hip_headers INTERFACE)
target_include_directories(lanefold_hip_headers SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/include)
target_compile_definitions(lanefold_hip_headers INTERFACE __HIP_PLATFORM_AMD__)

add_library(lanefold_hip_kernels OBJECT ${kernels})
# Kernels view memory in many widths. The other options, -ffp-contract=off among them, are those of all our C++.
target_compile_options(lanefold_hip_kernels PRIVATE ${lanefold_cxx_options} -fno-strict-aliasing)
target_link_libraries(lanefold_hip_kernels PRIVATE lanefold_gpu_host)

find_library(hip_runtime amdhip64 HINTS ${rocm_root}/lib ${rocm_root}/lib64 NO_CMAKE_PATH NO_CACHE REQUIRED)
lanefold_gpu_library(lanefold_rocm rocm probe.cpp runtime.cpp)
target_link_libraries(lanefold_rocm PRIVATE lanefold_hip_kernels lanefold_hip_headers ${hip_runtime})
list(JOIN rocm_targets "," built_for)
target_compile_definitions(lanefold_rocm PRIVATE LANEFOLD_BUILT_FOR="${built_for}")
set_target_properties(lanefold_rocm PROPERTIES LINKER_LANGUAGE CXX)
install(TARGETS lanefold_rocm LIBRARY DESTINATION lib/lanefold)

# For the tests that read the library's code objects.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/rocm.json CONTENT [[{"tools": "@rocm_tools@", "targets": "@built_for@"}]] @ONLY)
