find_package(OpenSSL 3 REQUIRED)

rdmasio_test_cases(rdmasio_stream_layers_cases beast.cpp tls.cpp)
target_link_libraries(rdmasio_stream_layers_cases PUBLIC OpenSSL::SSL)
rdmasio_test_suite(stream_layers rdmasio_stream_layers_cases)
rdmasio_mark_repeats(stream_layers.guest.roce)

if(NOT RDMASIO_BUILD_SAMPLES)
  message(WARNING "The tests against rsockets are left out: they need RDMASIO_BUILD_SAMPLES")
  return()
endif()

rdmasio_add_program(stream_peer peer.cpp)
target_include_directories(stream_peer PRIVATE "${PROJECT_SOURCE_DIR}/samples")

# These are loaded into stock programs, which have no sanitizer's runtime.
foreach(pause pause_before_data pause_before_shutdown)
  add_library(${pause} MODULE ${pause}.cpp)
  target_compile_options(${pause} PRIVATE -fno-sanitize=all)
  target_link_options(${pause} PRIVATE -fno-sanitize=all)
  target_link_libraries(${pause} PRIVATE ${CMAKE_DL_LIBS})
  rdmasio_strict_warnings(${pause})
  add_dependencies(stream_peer ${pause})
endforeach()

find_library(RDMASIO_RSOCKET_PRELOAD rspreload PATH_SUFFIXES rsocket REQUIRED)

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
set(programs "$<TARGET_FILE_DIR:http_server>" "$<TARGET_FILE_DIR:stream_peer>")

add_test(NAME samples.stream_arguments COMMAND "${here}/arguments" ${programs})
set_tests_properties(samples.stream_arguments PROPERTIES TIMEOUT 60)

foreach(script against-rstream endings samples)
  string(REPLACE "-" "_" name ${script})
  foreach(device roce iwarp)
    string(TOUPPER ${device}_ADDR variable)
    rdmasio_add_guest_test(NAME rsocket.${name}.${device} TIMEOUT 400
      COMMAND "${here}/${script}" ${programs} "${RDMASIO_RSOCKET_PRELOAD}" ${variable})
  endforeach()
endforeach()
rdmasio_mark_repeats(rsocket.samples.iwarp)
