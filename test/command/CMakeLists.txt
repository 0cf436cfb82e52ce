if(NOT RDMASIO_BUILD_COMMAND)
  return()
endif()

add_executable(command_parts parts.cpp sysfs.cpp)
target_compile_options(command_parts PRIVATE -O0)
target_link_libraries(command_parts PRIVATE rdmasio_command_parts rdmasio_test_main)
rdmasio_strict_warnings(command_parts)
add_test(NAME command.parts COMMAND command_parts)

add_executable(command_puppet puppet.cpp)
target_compile_options(command_puppet PRIVATE -O0)
target_link_libraries(command_puppet PRIVATE rdmasio::rdmasio)
rdmasio_strict_warnings(command_puppet)

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
set(program "$<TARGET_FILE:rdmasio_command>")
# The system's own, since a version manager's wrapper takes long to start in a guest.
set(python "${RDMASIO_PYTHON}" -BS)

add_test(NAME command.native COMMAND ${python} "${here}/native.py" "${program}")
add_test(NAME command.endings.tcp COMMAND ${python} "${here}/endings.py" "${program}" Tcp)
set_tests_properties(command.parts command.native command.endings.tcp PROPERTIES TIMEOUT 300)

rdmasio_add_guest_test(NAME command.doctor TIMEOUT 400
  COMMAND ${python} "${here}/doctor.py" "${program}")

# Soft-RoCE is the slower by far.
set(megabytes_roce 20)
set(megabytes_iwarp 200)
foreach(device roce iwarp)
  string(TOUPPER ${device} prefix)
  set(address "RDMASIO_TEST_ADDRESS=$${prefix}_ADDR")
  set(pair "RDMASIO_TEST_PEER=$${prefix}_PEER RDMASIO_TEST_MEGABYTES=${megabytes_${device}}")
  set(alone sh -c "${address} RDMASIO_PUPPET=$<TARGET_FILE:command_puppet> exec \"$@\"" sh ${python})
  rdmasio_add_guest_test(NAME command.guest.${device} TIMEOUT 600
    COMMAND ${alone} "${here}/one_guest.py" "${program}")
  rdmasio_add_guest_test(NAME command.endings.${device} TIMEOUT 600
    COMMAND ${alone} "${here}/endings.py" "${program}" Rdma)
  rdmasio_add_guest_test(NAME command.endings.${device}_and_tcp TIMEOUT 900
    COMMAND ${alone} "${here}/endings.py" "${program}" RdmaEnds TcpEnds)
  rdmasio_add_guest_test(NAME command.pair.${device} PAIR TIMEOUT 600
    COMMAND sh -c "${address} ${pair} exec \"$@\"" sh
      ${python} "${here}/two_guests.py" "${program}")
  rdmasio_add_guest_test(NAME command.endings.${device}_sample TIMEOUT 300
    COMMAND ${alone} "${here}/endings.py" "${program}" RdmaSample)
endforeach()
rdmasio_mark_repeats(command.guest.iwarp command.pair.iwarp
  command.endings.roce command.endings.iwarp command.endings.iwarp_sample
  command.endings.roce_and_tcp command.endings.iwarp_and_tcp)

add_subdirectory(selftest)
