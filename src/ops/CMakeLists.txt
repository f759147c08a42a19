lanefold_library(ops
  SOURCES attention.cpp batch.cpp bitlinear.cpp derived_weights.cpp elementwise.cpp experts.cpp linear.cpp norm.cpp op.cpp
          program.cpp recurrent.cpp reference.cpp rope.cpp rope_attention.cpp rows.cpp sample.cpp weight.cpp
  PUBLIC lanefold_format)
