lanefold_library(plan
  SOURCES arena.cpp binding.cpp capability.cpp plan.cpp port.cpp spared_rows.cpp
  PUBLIC lanefold_ops lanefold_hardware)
