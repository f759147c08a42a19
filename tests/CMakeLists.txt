set(LANEFOLD_GOOGLETEST "" CACHE PATH "GoogleTest's source, for a target that has no package of it")
if(LANEFOLD_GOOGLETEST)
  add_subdirectory(${LANEFOLD_GOOGLETEST} googletest EXCLUDE_FROM_ALL SYSTEM)
else()
  find_package(GTest REQUIRED)
endif()

add_custom_target(gtests) # all that a plain ctest runs

add_subdirectory(base)
add_subdirectory(checkpoint)
add_subdirectory(text)
add_subdirectory(hardware)
add_subdirectory(ops)
add_subdirectory(models)
add_subdirectory(plan)
add_subdirectory(backends)
add_subdirectory(engine)
add_subdirectory(cli)
