# These see only what users do: the public headers, and rdmasio::testing.
add_executable(testing_tests faults.cpp reports.cpp)
target_link_libraries(testing_tests PRIVATE
  rdmasio::testing rdmasio_test_main Boost::unit_test_framework)
target_compile_options(testing_tests PRIVATE -O0)
rdmasio_strict_warnings(testing_tests)
add_test(NAME testing.controls COMMAND testing_tests)
add_test(NAME testing.misuse_at_exit COMMAND testing_tests -t reports/misuse_that_nobody_asks_for)
set_tests_properties(testing.misuse_at_exit PROPERTIES
  PASS_REGULAR_EXPRESSION "rdmasio::testing found this:\nmisuse: ibv_dealloc_pd")
set_tests_properties(testing.controls testing.misuse_at_exit PROPERTIES TIMEOUT 300)

if(RDMASIO_INSTALL)
  foreach(way find_package pkg-config)
    add_test(NAME testing.outside.${way}
      COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/from-outside" ${way} "${PROJECT_SOURCE_DIR}"
        "${PROJECT_BINARY_DIR}" "-DBoost_DIR=${Boost_DIR}" "-Dspdlog_DIR=${spdlog_DIR}"
        "-DRdmaCore_ROOT=${RdmaCore_ROOT}" "-DCMAKE_EXE_LINKER_FLAGS=${CMAKE_EXE_LINKER_FLAGS}"
        --no-warn-unused-cli)
    set_tests_properties(testing.outside.${way} PROPERTIES
      TIMEOUT 900 ENVIRONMENT "${rdmasio_consumer_environment}")
  endforeach()
endif()
