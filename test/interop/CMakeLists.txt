if(NOT RDMASIO_BUILD_SAMPLES)
  message(WARNING "The interoperability tests are left out: they need RDMASIO_BUILD_SAMPLES")
  return()
endif()

foreach(name peer datagrams)
  rdmasio_add_program(interop_${name} ${name}.cpp)
  target_include_directories(interop_${name} PRIVATE "${PROJECT_SOURCE_DIR}/samples")
endforeach()

# It is loaded into a stock program, which has no sanitizer's runtime.
add_library(pause_on_leave MODULE pause_on_leave.cpp)
target_include_directories(pause_on_leave SYSTEM PRIVATE
  "$<TARGET_PROPERTY:rdmasio,INTERFACE_INCLUDE_DIRECTORIES>")
target_compile_options(pause_on_leave PRIVATE -fno-sanitize=all)
target_link_options(pause_on_leave PRIVATE -fno-sanitize=all)
target_link_libraries(pause_on_leave PRIVATE ${CMAKE_DL_LIBS})
rdmasio_strict_warnings(pause_on_leave)
add_dependencies(interop_datagrams pause_on_leave)

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
set(programs "$<TARGET_FILE_DIR:echo_server>" "$<TARGET_FILE_DIR:interop_peer>")

add_test(NAME samples.arguments COMMAND "${here}/arguments" ${programs})
set_tests_properties(samples.arguments PROPERTIES TIMEOUT 60)

rdmasio_add_guest_test(NAME interop.stock_programs TIMEOUT 400
  COMMAND "${here}/stock-programs" ${programs})
rdmasio_add_guest_test(NAME interop.stock_datagrams TIMEOUT 200
  COMMAND "${here}/stock-datagrams" ${programs})
rdmasio_add_guest_test(NAME samples.one_guest TIMEOUT 400 COMMAND "${here}/one-guest" ${programs})
rdmasio_add_guest_test(NAME samples.two_guests PAIR TIMEOUT 400
  COMMAND "${here}/two-guests" ${programs})
