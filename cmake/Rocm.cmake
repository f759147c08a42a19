# Turns on HIP if it is wanted and ROCm is there, and sets rocm_targets. Otherwise sets why_no_rocm.

set(LANEFOLD_ROCM AUTO CACHE STRING "Build the ROCm back end: ON, OFF, or AUTO for wherever ROCm is found")
set(LANEFOLD_ROCM_TARGETS native CACHE STRING "The AMD GPUs to compile for: a list such as gfx1100;gfx1151, native or all")
set(ROCM_PATH "$ENV{ROCM_PATH}" CACHE PATH "Where ROCm is; by default where hipconfig says, or /opt/rocm")
set(every_rocm_family gfx1030 gfx1100 gfx1151 gfx1201 gfx90a gfx942 gfx11-generic)

# Sets rocm_root, and rocm_compiler if there is one.
function(find_rocm)
  set(root ${ROCM_PATH})
  if(NOT root)
    set(root /opt/rocm)
    find_program(hipconfig hipconfig NO_CACHE)
  endif()
  if(hipconfig) # a distribution's packages keep the compiler apart from the rest
    execute_process(COMMAND ${hipconfig} --rocmpath OUTPUT_VARIABLE root OUTPUT_STRIP_TRAILING_WHITESPACE)
    execute_process(COMMAND ${hipconfig} --hipclangpath OUTPUT_VARIABLE compilers OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()
  set(rocm_root ${root} PARENT_SCOPE)
  set(clang ${CMAKE_HIP_COMPILER})
  if(NOT clang)
    unset(clang)
    find_program(clang clang++ PATHS ${compilers} ${root}/llvm/bin ${root}/lib/llvm/bin ${root}/bin NO_DEFAULT_PATH NO_CACHE)
  endif()
  if(clang AND EXISTS ${root}/include/hip/hip_runtime.h)
    set(rocm_compiler ${clang} PARENT_SCOPE)
  endif()
endfunction()

# Sets rocm_targets. `native` is this machine's cards, or every family if it has none.
function(choose_rocm_targets)
  string(TOLOWER "${LANEFOLD_ROCM_TARGETS}" targets)
  if(targets STREQUAL native)
    execute_process(COMMAND ${rocm_tools}/amdgpu-arch OUTPUT_VARIABLE cards ERROR_QUIET)
    string(REGEX MATCHALL "gfx[0-9a-f]+" targets "${cards}")
  endif()
  if(NOT targets OR targets STREQUAL all)
    set(targets ${every_rocm_family})
  endif()
  string(REGEX MATCHALL "[^;, ]+" targets "${targets}")
  list(REMOVE_DUPLICATES targets)
  set(rocm_targets ${targets} PARENT_SCOPE)
endfunction()

if(NOT LANEFOLD_ROCM)
  set(why_no_rocm " (no ROCm: LANEFOLD_ROCM is off)")
  return()
endif()
find_rocm()
if(NOT rocm_compiler)
  set(missing "HIP's compiler and headers are not in ${rocm_root}")
  if(NOT LANEFOLD_ROCM STREQUAL AUTO)
    message(FATAL_ERROR "LANEFOLD_ROCM is ${LANEFOLD_ROCM} but ${missing}; install ROCm's hip-dev, or set ROCM_PATH")
  endif()
  set(why_no_rocm " (no ROCm: ${missing})")
  return()
endif()

file(REAL_PATH ${rocm_compiler} rocm_tools)
cmake_path(GET rocm_tools PARENT_PATH rocm_tools)
choose_rocm_targets()

set(CMAKE_HIP_COMPILER ${rocm_compiler})
set(CMAKE_HIP_COMPILER_ROCM_ROOT ${rocm_root})
set(CMAKE_HIP_ARCHITECTURES ${rocm_targets})
set(CMAKE_HIP_FLAGS_RELEASE -O2)
string(APPEND CMAKE_HIP_FLAGS " $ENV{HIPFLAGS} --rocm-path=${rocm_root}")
if(rocm_targets MATCHES generic)
  string(APPEND CMAKE_HIP_FLAGS " -mcode-object-version=6")
endif()
if(EXISTS ${rocm_root}/conda-meta) # conda-forge has its own layout, and a C++ library that may be newer than ours
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-libgcc-file-name OUTPUT_VARIABLE libgcc)
  cmake_path(GET libgcc PARENT_PATH gcc_folder)
  string(APPEND CMAKE_HIP_FLAGS " --rocm-device-lib-path=${rocm_root}/lib/amdgcn/bitcode --gcc-install-dir=${gcc_folder}"
         " -L${rocm_root}/lib -Wno-unused-command-line-argument")
endif()
if(NOT CMAKE_HIP_COMPILER_LAUNCHER)
  set(CMAKE_HIP_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()
enable_language(HIP)
if(NOT CMAKE_HIP_COMPILER_ID STREQUAL Clang) # CMake would carry on, and drop flags
  message(FATAL_ERROR "${rocm_compiler} cannot build a HIP program for ${rocm_targets}; see CMakeConfigureLog.yaml, "
                      "choose other LANEFOLD_ROCM_TARGETS, or set LANEFOLD_ROCM=OFF")
endif()

# Our C++ compiler links the library, and must not be given the C library of another compiler.
set(CMAKE_HIP_IMPLICIT_LINK_DIRECTORIES "")
set(CMAKE_HIP_IMPLICIT_LINK_LIBRARIES "")

set(CMAKE_HIP_STANDARD 20)
set(CMAKE_HIP_VISIBILITY_PRESET hidden)

find_library(hip_runtime amdhip64 HINTS ${rocm_root}/lib ${rocm_root}/lib64 NO_CMAKE_PATH NO_CACHE REQUIRED)
