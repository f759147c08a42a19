file(GLOB families CONFIGURE_DEPENDS families/*.cpp)

lanefold_library(models
  SOURCES blocks/attention.cpp blocks/experts.cpp blocks/mlp.cpp blocks/prediction_head.cpp blocks/recurrent.cpp blocks/rope.cpp
          blocks/stream.cpp blocks/tokens.cpp decoder_config.cpp left_out.cpp model.cpp recorder.cpp registry.cpp
          scope.cpp shapes.cpp ${families}
  PUBLIC lanefold_ops lanefold_checkpoint)
