# Tests that need no device.
rdmasio_test_cases(rdmasio_unit_cases device_traits.cpp ending.cpp handshake_rules.cpp lifecycle.cpp values.cpp waiting.cpp)
target_include_directories(rdmasio_unit_cases PRIVATE "${PROJECT_SOURCE_DIR}/src")
rdmasio_test_program(unit_tests real rdmasio_unit_cases)
rdmasio_add_host_test(unit unit_tests)
