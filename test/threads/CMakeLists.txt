# What runs on several threads. The preset `races` builds only these, with ThreadSanitizer.
rdmasio_test_cases(rdmasio_thread_cases blocking.cpp contexts.cpp handlers.cpp servers.cpp)
rdmasio_test_suite(threads rdmasio_thread_cases)
