if(RDMASIO_QUICK_PROGRAMS)
  add_compile_options(-O0)
endif()

add_library(rdmasio_bench_harness STATIC
  harness/allocations.cpp
  harness/command_line.cpp
  harness/meter.cpp
  harness/payload.cpp
  harness/start_up.cpp
  harness/workload.cpp)
target_include_directories(rdmasio_bench_harness PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features(rdmasio_bench_harness PUBLIC cxx_std_20)
rdmasio_strict_warnings(rdmasio_bench_harness)

add_executable(bench_raw
  raw/completions.cpp
  raw/handshake.cpp
  raw/main.cpp
  raw/phase_run.cpp
  raw/queue_pair.cpp
  raw/receive_queue.cpp
  raw/send_queue.cpp
  raw/waiting.cpp)
target_link_libraries(bench_raw PRIVATE
  rdmasio_bench_harness RdmaCore::rdmacm RdmaCore::ibverbs Boost::headers Threads::Threads)
rdmasio_strict_warnings(bench_raw)

rdmasio_add_program(bench_rdmasio library/exchanges.cpp library/main.cpp library/sockets.cpp)
rdmasio_add_program(bench_batches library/batches.cpp)
rdmasio_add_program(bench_blocking library/blocking.cpp)
rdmasio_add_program(bench_calls library/calls.cpp)
rdmasio_add_program(bench_crowd library/crowd.cpp)
foreach(program bench_rdmasio bench_batches bench_blocking bench_calls bench_crowd)
  target_link_libraries(${program} PRIVATE rdmasio_bench_harness)
endforeach()

add_executable(bench_rsocket peers/rsocket.cpp)
target_link_libraries(bench_rsocket PRIVATE rdmasio_bench_harness RdmaCore::rdmacm)
rdmasio_strict_warnings(bench_rsocket)

add_executable(bench_describe peers/describe.cpp)
target_link_libraries(bench_describe PRIVATE rdmasio_bench_harness)
rdmasio_strict_warnings(bench_describe)

foreach(name own_cost cancellation)
  add_library(bench_${name}_objects OBJECT library/${name}.cpp library/still_clock.cpp)
  target_link_libraries(bench_${name}_objects PUBLIC
    rdmasio_bench_harness rdmasio_objects rdmasio_fabric)
  rdmasio_strict_warnings(bench_${name}_objects)
  add_executable(bench_${name})
  # The program comes first, as a user's does, so that its copies of Asio's inline functions are kept.
  target_link_libraries(bench_${name} PRIVATE bench_${name}_objects rdmasio_objects rdmasio_fabric)
  target_link_options(bench_${name} PRIVATE LINKER:--wrap=clock_gettime)
endforeach()

add_executable(bench_own_cost_uncounted EXCLUDE_FROM_ALL
  $<TARGET_OBJECTS:bench_own_cost_objects> $<TARGET_OBJECTS:rdmasio_uncounted_objects>)
target_link_libraries(bench_own_cost_uncounted PRIVATE
  rdmasio_bench_harness rdmasio_fabric spdlog::spdlog)
target_link_options(bench_own_cost_uncounted PRIVATE LINKER:--wrap=clock_gettime)
set_target_properties(bench_own_cost_uncounted PROPERTIES LINKER_LANGUAGE CXX)

add_executable(bench_in_flight library/in_flight.cpp)
target_include_directories(bench_in_flight PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(bench_in_flight PRIVATE rdmasio_bench_harness rdmasio_objects rdmasio_fabric)
rdmasio_strict_warnings(bench_in_flight)

# Everything that `run` starts.
add_custom_target(rdmasio_benchmarks)
add_dependencies(rdmasio_benchmarks
  bench_raw bench_rdmasio bench_crowd bench_rsocket bench_describe bench_own_cost bench_cancellation
  bench_batches bench_blocking bench_calls bench_in_flight bench_own_cost_uncounted)

find_library(RDMASIO_LIBFABRIC fabric)
if(RDMASIO_LIBFABRIC)
  add_executable(bench_libfabric peers/libfabric.cpp)
  target_link_libraries(bench_libfabric PRIVATE rdmasio_bench_harness ${RDMASIO_LIBFABRIC})
  rdmasio_strict_warnings(bench_libfabric)
  add_dependencies(rdmasio_benchmarks bench_libfabric)
endif()
