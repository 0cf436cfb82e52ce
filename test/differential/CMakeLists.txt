# The same programs on `tcp::socket`, `stream` and `any_stream`, which must see the same.
rdmasio_test_cases(rdmasio_differential_cases
  acceptors.cpp blocking.cpp connects.cpp generated.cpp options.cpp scenarios.cpp)
rdmasio_test_suite(differential rdmasio_differential_cases)

# A process that exits needs a kernel to connect it to its peer.
add_executable(differential_writer writer.cpp ../support/backend_real.cpp)
target_link_libraries(differential_writer PRIVATE
  rdmasio_test_support rdmasio_objects RdmaCore::rdmacm RdmaCore::ibverbs)
target_precompile_headers(differential_writer REUSE_FROM rdmasio_test_support)
rdmasio_strict_warnings(differential_writer)

rdmasio_test_cases(rdmasio_differential_exit_cases exit.cpp)
rdmasio_link_test_program(differential_exit real rdmasio_differential_exit_cases rdmasio_objects)
add_dependencies(differential_exit differential_writer)
foreach(device IN ITEMS ROCE IWARP)
  string(TOLOWER ${device} name)
  rdmasio_add_guest_test(NAME differential.exit.${name} TIMEOUT 300
    COMMAND sh -c "RDMASIO_TEST_ADDRESS=$${device}_ADDR exec \"$0\" -- \"$1\""
      $<TARGET_FILE:differential_exit> $<TARGET_FILE:differential_writer>)
endforeach()
