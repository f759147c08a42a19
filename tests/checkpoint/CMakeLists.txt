add_subdirectory(hub)

lanefold_test(checkpoint SOURCES config_test.cpp folder_test.cpp safetensors_test.cpp LIBRARIES lanefold_checkpoint)
lanefold_fuzzer(quantized SOURCES quantized_fuzz.cpp LIBRARIES lanefold_checkpoint)
lanefold_fuzzer(safetensors SOURCES safetensors_fuzz.cpp LIBRARIES lanefold_checkpoint)
