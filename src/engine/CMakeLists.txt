lanefold_library(engine
  SOURCES page_pool.cpp penalty_window.cpp prefix_cache.cpp request.cpp runner.cpp scheduler.cpp sequence.cpp
    state_pool.cpp workload.cpp
  PUBLIC lanefold_plan lanefold_models)

lanefold_library(model_text SOURCES model_text.cpp PUBLIC lanefold_checkpoint lanefold_template lanefold_tokenizer)
