rdmasio_test_cases(rdmasio_channel_cases
  design_example.cpp)
target_include_directories(rdmasio_channel_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_suite(channel rdmasio_channel_cases PAIR)
