lanefold_test(hub_listing SOURCES listing_test.cpp LIBRARIES lanefold_hub)
lanefold_fuzzer(hub_listing SOURCES listing_fuzz.cpp LIBRARIES lanefold_hub)

add_executable(hub_driver hub_driver.cpp)
target_link_libraries(hub_driver PRIVATE lanefold_hub)
