# Turns on CUDA if it is wanted and nvcc is there. Otherwise sets why_no_cuda.

set(LANEFOLD_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO for wherever nvcc is found")

if(LANEFOLD_CUDA AND NOT CMAKE_CUDA_COMPILER)
  find_program(LANEFOLD_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(LANEFOLD_NVCC)
    set(CMAKE_CUDA_COMPILER ${LANEFOLD_NVCC})
  elseif(NOT LANEFOLD_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "LANEFOLD_CUDA is ${LANEFOLD_CUDA} but nvcc was not found; put it on PATH")
  endif()
endif()

if(NOT LANEFOLD_CUDA)
  set(why_no_cuda " (no CUDA: LANEFOLD_CUDA is off)")
  set(CMAKE_CUDA_COMPILER "")
elseif(NOT CMAKE_CUDA_COMPILER)
  set(why_no_cuda " (no CUDA: nvcc was not found)")
else()
  # Machine code for every 8.x and for 9.0, and PTX for whatever is newer.
  set(CMAKE_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "The GPUs to compile for")
  if(NOT CMAKE_CUDA_HOST_COMPILER)
    set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  endif()
  if(NOT CMAKE_CUDA_COMPILER_LAUNCHER)
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit 12.5 REQUIRED)

  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  # Kernels that must agree bit for bit say where they fuse a multiply and an add.
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr>")
  if(LANEFOLD_WERROR)
    add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>")
  endif()
endif()
