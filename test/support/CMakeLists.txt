add_library(rdmasio_test_support OBJECT duet.cpp link.cpp site.cpp test.cpp)
target_include_directories(rdmasio_test_support PUBLIC "${PROJECT_SOURCE_DIR}/test")
target_link_libraries(rdmasio_test_support PUBLIC
  rdmasio_objects Boost::unit_test_framework Boost::context spdlog::spdlog)
target_precompile_headers(rdmasio_test_support PRIVATE test.hpp)
# Optimising coroutines would take most of the build's time.
target_compile_options(rdmasio_test_support PUBLIC -O0)
rdmasio_strict_warnings(rdmasio_test_support)

add_library(rdmasio_test_main OBJECT main.cpp)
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
