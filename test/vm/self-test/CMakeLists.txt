rdmasio_add_guest_test(NAME vm.devices_connect TIMEOUT 60
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/connect-devices")
rdmasio_add_guest_test(NAME vm.pair_reach_each_other PAIR TIMEOUT 60
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/connect-devices")

function(add_verdict_test mode name)
  rdmasio_guest_fixture_command(fixture ${mode})
  add_test(NAME vm.${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/verdicts" ${name} ${fixture})
  rdmasio_require_guest(vm.${name} ${mode} 120)
endfunction()

add_verdict_test(single status_and_output_pass_through)
add_verdict_test(single time_limit_fires)
add_verdict_test(single leftovers_are_killed)
add_verdict_test(single rebuilt_program_is_fresh)
add_verdict_test(single kernel_fault_fails_and_reboots)
add_verdict_test(pair either_guest_fails_the_pair)
