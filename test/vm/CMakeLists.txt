# Time for host/boot.sh to make all its attempts, and for a command to be stopped.
set_property(GLOBAL PROPERTY RDMASIO_GUEST_SPARE_SECONDS 420)

function(rdmasio_guest_fixture_command variable mode)
  set(${variable}
    "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/fixture" ${mode} "${rdmasio_SOURCE_DIR}" "${rdmasio_BINARY_DIR}"
    PARENT_SCOPE)
endfunction()

function(rdmasio_require_guest test mode seconds)
  get_property(spare GLOBAL PROPERTY RDMASIO_GUEST_SPARE_SECONDS)
  math(EXPR seconds "${seconds} + ${spare}")
  set_tests_properties(${test} PROPERTIES
    LABELS guest FIXTURES_REQUIRED guest_${mode} RESOURCE_LOCK guest_${mode} PROCESSORS 2
    TIMEOUT ${seconds})
endfunction()

# rdmasio_add_guest_test(NAME <name> [PAIR] TIMEOUT <seconds> COMMAND <program> [<argument>...])
# Runs the command in a shared guest or, with PAIR, in both guests of the shared pair at once.
# The program may be the name of an executable target that is already defined.
function(rdmasio_add_guest_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg PAIR "NAME;TIMEOUT" COMMAND)
  if(NOT DEFINED arg_NAME OR NOT DEFINED arg_COMMAND OR NOT arg_TIMEOUT MATCHES "^[1-9][0-9]*$"
      OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR
      "usage: rdmasio_add_guest_test(NAME <name> [PAIR] TIMEOUT <whole seconds> COMMAND <argument>...)")
  endif()
  if(arg_PAIR)
    set(mode pair)
  elseif(arg_NAME MATCHES "\\.(iwarp|roce_ipv6)$|^(package|command)\\.")
    set(mode single-2) # About half of the time, so that two processors have work.
  else()
    set(mode single)
  endif()
  list(GET arg_COMMAND 0 program)
  if(TARGET "${program}")
    # Not by list(), which would split the arguments that contain a semicolon.
    string(LENGTH "${program}" length)
    string(SUBSTRING "${arg_COMMAND}" ${length} -1 arguments)
    set(arg_COMMAND "$<TARGET_FILE:${program}>${arguments}")
  endif()
  rdmasio_guest_fixture_command(fixture ${mode})
  add_test(NAME ${arg_NAME} COMMAND ${fixture} run ${arg_TIMEOUT} ${arg_COMMAND})
  rdmasio_require_guest(${arg_NAME} ${mode} ${arg_TIMEOUT})
endfunction()

foreach(mode single single-2 pair)
  rdmasio_guest_fixture_command(fixture ${mode})
  add_test(NAME vm.${mode}.boot COMMAND ${fixture} boot)
  add_test(NAME vm.${mode}.shutdown COMMAND ${fixture} shutdown)
  # The first boot on a machine downloads and prepares the kernel.
  set_tests_properties(vm.${mode}.boot PROPERTIES
    LABELS guest FIXTURES_SETUP guest_${mode} PROCESSORS 2 TIMEOUT 1800)
  set_tests_properties(vm.${mode}.shutdown PROPERTIES
    LABELS guest FIXTURES_CLEANUP guest_${mode} TIMEOUT 60)
endforeach()

add_subdirectory(self-test)
