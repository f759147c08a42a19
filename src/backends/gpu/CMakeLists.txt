include(${PROJECT_SOURCE_DIR}/cmake/Cuda.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Rocm.cmake)

# A GPU compiler reads the headers anew for every target, so kernel files are compiled in groups.
function(kernel_group name)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"backends/gpu/kernels/\\1.cu\"\n" OUTPUT_VARIABLE lines)
  list(JOIN lines "" text)
  file(CONFIGURE OUTPUT groups/${name}.cu CONTENT "${text}")
  set(kernels ${kernels} ${CMAKE_CURRENT_BINARY_DIR}/groups/${name}.cu PARENT_SCOPE)
endfunction()

kernel_group(attention attention)
kernel_group(fused_moe fused_moe)
kernel_group(linear grouped linear_decode linear_tile narrow_decode packed_matrix)
kernel_group(quantized quantized_linear quantized_matrix quantized_tile)
kernel_group(quantized_decode quantized_decode)
kernel_group(recurrent convolution scan)
kernel_group(small elementwise embed logits merge norm rejection rope route)
kernel_group(probes probes)
set(CMAKE_UNITY_BUILD OFF)

lanefold_library(gpu_host SOURCES gpu_backend.cpp staged_batch.cpp PUBLIC lanefold_plan)

# One shared library for each platform: the same kernels and table over that platform's runtime.
function(lanefold_gpu_library target name)
  add_library(${target} MODULE ${PROJECT_SOURCE_DIR}/src/backends/gpu/table.cpp ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME lanefold-${name})
  target_compile_definitions(${target} PRIVATE LANEFOLD_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${target} PRIVATE lanefold_gpu_host)
  target_link_options(${target} PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
endfunction()

set(built "CPU")

if(CMAKE_CUDA_COMPILER)
  add_library(lanefold_hopper OBJECT hopper/attention.cu hopper/linear.cu hopper/quantized_linear.cu)
  set_target_properties(lanefold_hopper PROPERTIES CUDA_ARCHITECTURES 90a-real)
  target_link_libraries(lanefold_hopper PRIVATE lanefold_gpu_host)

  lanefold_gpu_library(lanefold_cuda cuda ${kernels} platform/cuda/probe.cpp platform/cuda/runtime.cpp)
  target_link_libraries(lanefold_cuda PRIVATE lanefold_hopper CUDA::cudart_static)
  list(JOIN CMAKE_CUDA_ARCHITECTURES "," built_for)
  set_property(SOURCE table.cpp PROPERTY COMPILE_DEFINITIONS LANEFOLD_BUILT_FOR="${built_for}")
  install(TARGETS lanefold_cuda LIBRARY DESTINATION lib/lanefold)
  string(APPEND built ", CUDA (${CMAKE_CUDA_ARCHITECTURES})")
endif()

if(rocm_targets)
  add_subdirectory(platform/hip)
  string(APPEND built ", ROCm (${rocm_targets})")
endif()

# AddressSanitizer does not follow sim's fibers from stack to stack.
if(LANEFOLD_TESTS AND NOT CMAKE_CROSSCOMPILING AND NOT LANEFOLD_SANITIZE)
  add_subdirectory(platform/sim)
  string(APPEND built ", sim")
endif()

message(NOTICE "lanefold back ends: ${built}${why_no_cuda}${why_no_rocm}")
