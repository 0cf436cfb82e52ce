rdmasio_test_cases(rdmasio_chaos_cases actor.cpp calls.cpp chaos.cpp ledger.cpp)
target_include_directories(rdmasio_chaos_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_program(chaos simulated "rdmasio_chaos_cases;rdmasio_call_storm")
rdmasio_add_host_test(chaos chaos)
