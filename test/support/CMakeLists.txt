add_library(rdmasio_test_support OBJECT duet.cpp link.cpp shell.cpp site.cpp test.cpp)
target_include_directories(rdmasio_test_support PUBLIC
  "${PROJECT_SOURCE_DIR}/test" "${PROJECT_SOURCE_DIR}/testing")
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

add_library(rdmasio_test_clock OBJECT uninterrupted.cpp)
target_link_libraries(rdmasio_test_clock PRIVATE rdmasio_test_support)
target_link_options(rdmasio_test_clock INTERFACE LINKER:--wrap=clock_gettime)
rdmasio_strict_warnings(rdmasio_test_clock)

foreach(backend simulated real)
  add_library(rdmasio_${backend}_backend OBJECT backend_${backend}.cpp)
  target_link_libraries(rdmasio_${backend}_backend PRIVATE rdmasio_test_support)
  rdmasio_strict_warnings(rdmasio_${backend}_backend)
endforeach()
target_link_libraries(rdmasio_simulated_backend PUBLIC rdmasio_fabric)
target_link_libraries(rdmasio_real_backend PUBLIC RdmaCore::rdmacm RdmaCore::ibverbs)
target_sources(rdmasio_real_backend PRIVATE reject_order.cpp)
target_link_options(rdmasio_real_backend INTERFACE LINKER:--wrap=rdma_connect,--wrap=rdma_reject)

# rdmasio_test_cases(<name> <source>...): test cases, compiled once for any backend.
function(rdmasio_test_cases name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PUBLIC rdmasio_test_support)
  target_precompile_headers(${name} REUSE_FROM rdmasio_test_support)
  rdmasio_strict_warnings(${name})
endfunction()

function(rdmasio_link_test_program name backend cases library)
  add_executable(${name})
  # The library comes first, so that its copies of Asio's inline functions are the ones kept.
  target_link_libraries(${name} PRIVATE
    ${library} ${cases} rdmasio_test_support rdmasio_test_main rdmasio_test_clock
    rdmasio_${backend}_backend)
endfunction()

# rdmasio_test_program(<name> <simulated|real> <cases>). With RDMASIO_SANITIZED_SUITES the same
# cases, which take longest to compile, are also linked to the sanitized library as <name>_sanitized.
function(rdmasio_test_program name backend cases)
  rdmasio_link_test_program(${name} ${backend} "${cases}" rdmasio_objects)
  if(RDMASIO_SANITIZED_SUITES)
    rdmasio_link_test_program(${name}_sanitized ${backend} "${cases}" rdmasio_sanitized_objects)
  endif()
endfunction()

# rdmasio_add_host_test(<name> <program> [<address>])
function(rdmasio_add_host_test name program)
  set(names ${name})
  add_test(NAME ${name} COMMAND ${program})
  if(RDMASIO_SANITIZED_SUITES)
    list(APPEND names ${name}.sanitized)
    add_test(NAME ${name}.sanitized COMMAND ${program}_sanitized)
  endif()
  set_tests_properties(${names} PROPERTIES TIMEOUT 300)
  if(ARGC GREATER 2)
    set_tests_properties(${names} PROPERTIES ENVIRONMENT RDMASIO_TEST_ADDRESS=${ARGV2})
  endif()
endfunction()

# rdmasio_test_suite(<name> <cases> [PAIR] [IPV6]): builds <name>_simulated and <name>_real, and
# runs the cases on every simulated device and both real ones. With PAIR, the suite `two_sided`
# also runs between two guests. A sanitized program also runs on Soft-RoCE within one guest.
function(rdmasio_test_suite name cases)
  cmake_parse_arguments(PARSE_ARGV 2 arg "PAIR;IPV6" "" "")
  rdmasio_test_program(${name}_simulated simulated "${cases}")
  rdmasio_test_program(${name}_real real "${cases}")

  set(simulated rxe=192.0.2.1 rxe_small_inline=192.0.3.1 siw=198.51.100.1 mlx5_ib=192.0.4.1
    mlx5_ib_without_ece=198.18.1.1 mlx5=198.18.2.1 mlx5_without_ece=198.18.3.1 bnxt_re=198.18.4.1
    irdma_roce=198.18.5.1 irdma_iwarp=198.18.6.1 cxgb4=198.51.101.1 hns=198.18.7.1
    erdma=198.18.8.1 mana=198.18.9.1 unlisted=198.18.10.1)
  # These name variables of the guests.
  set(real roce=ROCE_ADDR=ROCE_PEER iwarp=IWARP_ADDR=IWARP_PEER)
  if(arg_IPV6)
    list(APPEND simulated rxe_ipv6=2001:db8::1)
    list(APPEND real roce_ipv6=ROCE_ADDR6=ROCE_PEER6)
  endif()

  # Between them, these take each way of creating and destroying queues.
  set(always_sanitized rxe siw mlx5_ib cxgb4)
  foreach(entry IN LISTS simulated)
    string(REGEX MATCH "(.*)=(.*)" entry "${entry}")
    set(profile ${CMAKE_MATCH_1})
    rdmasio_add_host_test(${name}.simulated.${profile} ${name}_simulated ${CMAKE_MATCH_2})
    if(RDMASIO_SANITIZED_SUITES AND NOT profile IN_LIST always_sanitized)
      rdmasio_mark_repeats(${name}.simulated.${profile}.sanitized)
    endif()
  endforeach()
  foreach(entry IN LISTS real)
    string(REGEX MATCH "(.*)=(.*)=(.*)" entry "${entry}")
    set(device ${CMAKE_MATCH_1})
    set(here "RDMASIO_TEST_ADDRESS=$${CMAKE_MATCH_2}")
    set(there "RDMASIO_TEST_PEER=$${CMAKE_MATCH_3}")
    # The sanitizers cannot cope with as many random address bits as the guests' kernel uses.
    set(in_guest COMMAND sh -c "${here} exec setarch -R \"$0\"")
    rdmasio_add_guest_test(NAME ${name}.guest.${device} TIMEOUT 600
      ${in_guest} $<TARGET_FILE:${name}_real>)
    if(RDMASIO_SANITIZED_SUITES AND device STREQUAL "roce")
      # Under emulation the sanitizers make a suite up to twenty times slower.
      rdmasio_add_guest_test(NAME ${name}.guest.roce.sanitized TIMEOUT 1500
        ${in_guest} $<TARGET_FILE:${name}_real_sanitized>)
      rdmasio_mark_repeats(${name}.guest.roce.sanitized)
    endif()
    if(arg_PAIR)
      rdmasio_add_guest_test(NAME ${name}.pair.${device} PAIR TIMEOUT 400
        COMMAND sh -c "${here} ${there} exec \"$0\" -t two_sided" $<TARGET_FILE:${name}_real>)
    endif()
  endforeach()
endfunction()
