# What runs on several threads. The preset `races` runs these under ThreadSanitizer.
rdmasio_test_cases(rdmasio_thread_cases blocking.cpp calls.cpp contexts.cpp handlers.cpp servers.cpp)
rdmasio_test_suite(threads "rdmasio_thread_cases;rdmasio_call_storm")
