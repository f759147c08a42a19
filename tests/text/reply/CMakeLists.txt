lanefold_test(reply SOURCES reply_test.cpp LIBRARIES lanefold_reply)
lanefold_fuzzer(reply SOURCES reply_fuzz.cpp LIBRARIES lanefold_reply)
