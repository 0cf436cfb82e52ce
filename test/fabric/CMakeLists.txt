add_library(rdmasio_allocation_count OBJECT allocation_count.cpp)
target_compile_features(rdmasio_allocation_count PUBLIC cxx_std_20)
target_include_directories(rdmasio_allocation_count PUBLIC
  "${PROJECT_SOURCE_DIR}/test" "${PROJECT_SOURCE_DIR}/testing")
rdmasio_strict_warnings(rdmasio_allocation_count)

find_package(Boost ${RDMASIO_MINIMUM_BOOST} CONFIG REQUIRED COMPONENTS unit_test_framework)
add_executable(rdmasio_fabric_test allocation_test.cpp cm_test.cpp memory_test.cpp
  shared_queues_test.cpp verbs_test.cpp)
target_link_libraries(rdmasio_fabric_test PRIVATE
  rdmasio_allocation_count rdmasio_fabric Boost::unit_test_framework)
target_compile_options(rdmasio_fabric_test PRIVATE -O0)
rdmasio_strict_warnings(rdmasio_fabric_test)
add_test(NAME fabric_self_test COMMAND rdmasio_fabric_test)
set_tests_properties(fabric_self_test PROPERTIES TIMEOUT 60)
