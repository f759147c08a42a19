add_subdirectory(cpu)
add_subdirectory(gpu)

lanefold_library(backends SOURCES loader.cpp PUBLIC lanefold_plan PRIVATE lanefold_cpu ${CMAKE_DL_LIBS})
target_compile_definitions(lanefold_backends PRIVATE LANEFOLD_VERSION="${PROJECT_VERSION}")
