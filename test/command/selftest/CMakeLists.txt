# The whole command on the simulated fabric. The fabric comes before rdma-core, which is then not
# needed. It must not be loaded, or the library would take its release for the fabric's.
add_executable(selftest_simulated on_fabric.cpp $<TARGET_OBJECTS:rdmasio_command>)
target_link_libraries(selftest_simulated PRIVATE
  rdmasio_objects "$<LINK_LIBRARY:WHOLE_ARCHIVE,rdmasio_fabric>" rdmasio_selftest
  rdmasio_command_parts)
target_link_options(selftest_simulated PRIVATE LINKER:--as-needed LINKER:--wrap=rdma_get_devices)
rdmasio_strict_warnings(selftest_simulated)

# It is preloaded, so it comes before any sanitizer's runtime.
add_library(faulty_device MODULE faulty_device.cpp)
target_link_libraries(faulty_device PRIVATE RdmaCore::headers ${CMAKE_DL_LIBS})
target_compile_options(faulty_device PRIVATE -fno-sanitize=all)
target_link_options(faulty_device PRIVATE -fno-sanitize=all)
rdmasio_strict_warnings(faulty_device)

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
set(folders "$<TARGET_FILE_DIR:rdmasio_command>" "$<TARGET_FILE_DIR:faulty_device>")

add_test(NAME command.selftest.simulated COMMAND "${here}/simulated" ${folders} "${RDMASIO_PYTHON}")
set_tests_properties(command.selftest.simulated PROPERTIES TIMEOUT 300)

rdmasio_add_guest_test(NAME command.selftest.guest TIMEOUT 600 COMMAND "${here}/one-guest" ${folders})
rdmasio_add_guest_test(NAME command.selftest.faults TIMEOUT 200 COMMAND "${here}/faults" ${folders})
rdmasio_add_guest_test(NAME command.selftest.pair PAIR TIMEOUT 400
  COMMAND "${here}/two-guests" ${folders})
