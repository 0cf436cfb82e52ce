add_library(rdmasio_test_support OBJECT duet.cpp link.cpp shell.cpp site.cpp test.cpp)
target_include_directories(rdmasio_test_support PUBLIC "${PROJECT_SOURCE_DIR}/test")
target_link_libraries(rdmasio_test_support PUBLIC
  rdmasio_objects Boost::unit_test_framework Boost::context spdlog::spdlog)
target_precompile_headers(rdmasio_test_support PRIVATE test.hpp)
# Optimising coroutines would take most of the build's time.
target_compile_options(rdmasio_test_support PUBLIC -O0)
rdmasio_strict_warnings(rdmasio_test_support)

add_library(rdmasio_test_main OBJECT main.cpp)
target_include_directories(rdmasio_test_main PRIVATE "${PROJECT_SOURCE_DIR}/test")
target_link_libraries(rdmasio_test_main PUBLIC Boost::unit_test_framework)
rdmasio_strict_warnings(rdmasio_test_main)

# rdmasio_test_cases(<name> <source>...): test cases, compiled once for any backend.
function(rdmasio_test_cases name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PUBLIC rdmasio_test_support)
  target_precompile_headers(${name} REUSE_FROM rdmasio_test_support)
  rdmasio_strict_warnings(${name})
endfunction()

# rdmasio_test_program(<name> <simulated|real> <cases>)
function(rdmasio_test_program name backend cases)
  add_executable(${name} "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/backend_${backend}.cpp")
  target_link_libraries(${name} PRIVATE
    ${cases} rdmasio_test_support rdmasio_test_main rdmasio_objects)
  if(backend STREQUAL "simulated")
    target_link_libraries(${name} PRIVATE rdmasio_fabric)
  else()
    target_link_libraries(${name} PRIVATE RdmaCore::rdmacm RdmaCore::ibverbs)
  endif()
  rdmasio_strict_warnings(${name})
endfunction()

# rdmasio_test_suite(<name> <cases> [PAIR] [IPV6]): builds <name>_simulated and <name>_real, and
# runs the cases on every simulated device and both real ones. With PAIR, the suite `two_sided`
# also runs between two guests.
function(rdmasio_test_suite name cases)
  cmake_parse_arguments(PARSE_ARGV 2 arg "PAIR;IPV6" "" "")
  rdmasio_test_program(${name}_simulated simulated ${cases})
  rdmasio_test_program(${name}_real real ${cases})

  set(simulated roce=192.0.2.1 roce_small_inline=192.0.3.1 infiniband=192.0.4.1
    soft_iwarp=198.51.100.1 hardware_iwarp=198.51.101.1)
  # These name variables of the guests.
  set(real roce=ROCE_ADDR=ROCE_PEER iwarp=IWARP_ADDR=IWARP_PEER)
  if(arg_IPV6)
    list(APPEND simulated roce_ipv6=2001:db8::1)
    list(APPEND real roce_ipv6=ROCE_ADDR6=ROCE_PEER6)
  endif()

  foreach(entry IN LISTS simulated)
    string(REGEX MATCH "(.*)=(.*)" entry "${entry}")
    add_test(NAME ${name}.simulated.${CMAKE_MATCH_1} COMMAND ${name}_simulated)
    set_tests_properties(${name}.simulated.${CMAKE_MATCH_1} PROPERTIES
      ENVIRONMENT RDMASIO_TEST_ADDRESS=${CMAKE_MATCH_2} TIMEOUT 300)
  endforeach()
  foreach(entry IN LISTS real)
    string(REGEX MATCH "(.*)=(.*)=(.*)" entry "${entry}")
    set(device ${CMAKE_MATCH_1})
    set(here "RDMASIO_TEST_ADDRESS=$${CMAKE_MATCH_2}")
    set(there "RDMASIO_TEST_PEER=$${CMAKE_MATCH_3}")
    rdmasio_add_guest_test(NAME ${name}.guest.${device} TIMEOUT 400
      COMMAND sh -c "${here} exec \"$0\"" $<TARGET_FILE:${name}_real>)
    if(arg_PAIR)
      rdmasio_add_guest_test(NAME ${name}.pair.${device} PAIR TIMEOUT 400
        COMMAND sh -c "${here} ${there} exec \"$0\" -t two_sided" $<TARGET_FILE:${name}_real>)
    endif()
  endforeach()
endfunction()
