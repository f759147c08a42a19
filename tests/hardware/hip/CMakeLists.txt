# The double has the name of HIP's runtime, so that once it is preloaded the real one is never opened.
file(REAL_PATH ${hip_runtime} runtime_file)
string(REGEX MATCH "libamdhip64\\.so\\.[0-9]+" runtime_name ${runtime_file})

add_library(hip_double MODULE hip_double.cpp)
set_target_properties(hip_double PROPERTIES CXX_VISIBILITY_PRESET default)
target_link_libraries(hip_double PRIVATE lanefold_options lanefold_hip_headers)
target_link_options(hip_double PRIVATE LINKER:-soname,${runtime_name})

list(JOIN rocm_targets "," built_for)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/rocm.json CONTENT [[{"tools": "@rocm_tools@", "targets": "@built_for@"}]] @ONLY)
