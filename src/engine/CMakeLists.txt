lanefold_library(engine
  SOURCES page_pool.cpp penalty_window.cpp prefix_cache.cpp request.cpp runner.cpp scheduler.cpp sequence.cpp
    speculation/draft_plan.cpp speculation/hint_file.cpp speculation/lookup_drafter.cpp
    speculation/network_drafter.cpp speculation/policy.cpp speculation/speculator.cpp state_pool.cpp workload.cpp
  PUBLIC lanefold_plan lanefold_models)

lanefold_library(model_text SOURCES model_text.cpp PUBLIC lanefold_checkpoint lanefold_template lanefold_tokenizer)
