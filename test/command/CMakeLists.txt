if(NOT RDMASIO_BUILD_COMMAND)
  return()
endif()

add_executable(command_parts parts.cpp sysfs.cpp)
target_compile_options(command_parts PRIVATE -O0)
target_link_libraries(command_parts PRIVATE rdmasio_command_parts rdmasio_test_main)
rdmasio_strict_warnings(command_parts)
add_test(NAME command.parts COMMAND command_parts)

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
set(program "$<TARGET_FILE:rdmasio_command>")
# The system's own, since a version manager's wrapper takes long to start in a guest.
set(python "${RDMASIO_PYTHON}" -BS)

add_test(NAME command.native COMMAND ${python} "${here}/native.py" "${program}")
set_tests_properties(command.parts command.native PROPERTIES TIMEOUT 300)

rdmasio_add_guest_test(NAME command.doctor TIMEOUT 400
  COMMAND ${python} "${here}/doctor.py" "${program}")

# Soft-RoCE is the slower by far.
set(megabytes_roce 20)
set(megabytes_iwarp 200)
foreach(device roce iwarp)
  string(TOUPPER ${device} prefix)
  set(address "RDMASIO_TEST_ADDRESS=$${prefix}_ADDR")
  set(pair "RDMASIO_TEST_PEER=$${prefix}_PEER RDMASIO_TEST_MEGABYTES=${megabytes_${device}}")
  rdmasio_add_guest_test(NAME command.guest.${device} TIMEOUT 600
    COMMAND sh -c "${address} exec \"$@\"" sh ${python} "${here}/one_guest.py" "${program}")
  rdmasio_add_guest_test(NAME command.pair.${device} PAIR TIMEOUT 600
    COMMAND sh -c "${address} ${pair} exec \"$@\"" sh
      ${python} "${here}/two_guests.py" "${program}")
endforeach()
rdmasio_mark_repeats(command.guest.iwarp command.pair.iwarp)

add_subdirectory(selftest)
