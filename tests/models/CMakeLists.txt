lanefold_test(models SOURCES gguf_test.cpp model_test.cpp LIBRARIES lanefold_models lanefold_model_text)
lanefold_fuzzer(gguf SOURCES gguf_fuzz.cpp LIBRARIES lanefold_models lanefold_model_text)

foreach(driver logits_driver head_driver)
  add_executable(${driver} ${driver}.cpp)
  target_link_libraries(${driver} PRIVATE lanefold_engine lanefold_backends)
endforeach()

add_executable(codec_driver codec_driver.cpp)
target_link_libraries(codec_driver PRIVATE lanefold_models)

lanefold_test(capability SOURCES capability_test.cpp LIBRARIES lanefold_backends)
if(TARGET lanefold_sim_sm_80)
  add_dependencies(capability_test lanefold_sim_sm_80) # loaded at run time
endif()
