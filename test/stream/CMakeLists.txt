rdmasio_test_cases(rdmasio_stream_cases
  design_example.cpp)
target_include_directories(rdmasio_stream_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_suite(stream rdmasio_stream_cases PAIR)
