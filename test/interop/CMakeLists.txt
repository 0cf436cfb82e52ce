if(NOT RDMASIO_BUILD_SAMPLES)
  message(WARNING "The interoperability tests are left out: they need RDMASIO_BUILD_SAMPLES")
  return()
endif()

add_executable(interop_peer peer.cpp)
target_include_directories(interop_peer PRIVATE "${PROJECT_SOURCE_DIR}/samples")
target_link_libraries(interop_peer PRIVATE rdmasio::rdmasio)
rdmasio_strict_warnings(interop_peer)

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
set(programs "$<TARGET_FILE_DIR:echo_server>" "$<TARGET_FILE_DIR:interop_peer>")

add_test(NAME samples.arguments COMMAND "${here}/arguments" ${programs})
set_tests_properties(samples.arguments PROPERTIES TIMEOUT 60)

rdmasio_add_guest_test(NAME interop.stock_programs TIMEOUT 400
  COMMAND "${here}/stock-programs" ${programs})
rdmasio_add_guest_test(NAME samples.one_guest TIMEOUT 400 COMMAND "${here}/one-guest" ${programs})
rdmasio_add_guest_test(NAME samples.two_guests PAIR TIMEOUT 400
  COMMAND "${here}/two-guests" ${programs})
