lanefold_library(hardware
  SOURCES budget.cpp choice.cpp cpu.cpp cuda_coverage.cpp device.cpp machine.cpp nvml.cpp report.cpp rocm_coverage.cpp
    system_files.cpp
  PUBLIC lanefold_base
  PRIVATE ${CMAKE_DL_LIBS})

lanefold_library(device_json SOURCES device_json.cpp PUBLIC lanefold_hardware)
target_compile_options(lanefold_device_json PRIVATE -O1) # JSON is slow to optimise
