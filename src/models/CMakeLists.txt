file(GLOB families CONFIGURE_DEPENDS families/*.cpp)

lanefold_library(models
  SOURCES blocks/attention.cpp blocks/mlp.cpp blocks/rope.cpp blocks/stream.cpp blocks/tokens.cpp
          decoder_config.cpp model.cpp recorder.cpp registry.cpp scope.cpp shapes.cpp ${families}
  PUBLIC lanefold_ops lanefold_checkpoint)
