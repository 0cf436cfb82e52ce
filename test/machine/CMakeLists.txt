# Tests that change the guest itself: its links, devices and limits.
rdmasio_test_cases(rdmasio_machine_cases machine.cpp)
rdmasio_test_program(machine_test real rdmasio_machine_cases)

rdmasio_add_guest_test(NAME machine.one_guest TIMEOUT 300
  COMMAND sh -c "RDMASIO_TEST_ADDRESS=$ROCE_ADDR exec \"$0\" -t one_guest" $<TARGET_FILE:machine_test>)
rdmasio_add_guest_test(NAME machine.locked_memory TIMEOUT 60
  COMMAND prlimit --memlock=1048576 setpriv --bounding-set=-ipc_lock
    $<TARGET_FILE:machine_test> -t locked_memory_limit)
rdmasio_add_guest_test(NAME machine.two_guests PAIR TIMEOUT 300
  COMMAND sh -c "RDMASIO_TEST_ADDRESS=$ROCE_ADDR RDMASIO_TEST_PEER=$ROCE_PEER exec \"$0\" -t two_guests"
    $<TARGET_FILE:machine_test>)
