find_package(CLI11 2.1 CONFIG REQUIRED)

# All but `main`, so that the tests can reach the parts that do no I/O.
add_library(rdmasio_command_parts STATIC
  adapter_modules.cpp
  address_faults.cpp
  addresses.cpp
  background_notes.cpp
  cat.cpp
  doctor.cpp
  doctor_report.cpp
  findings.cpp
  histogram.cpp
  interfaces.cpp
  json_report.cpp
  machine.cpp
  mtu.cpp
  netlink.cpp
  output.cpp
  perf.cpp
  perf_layers.cpp
  perf_listener.cpp
  perf_plan.cpp
  perf_report.cpp
  ping.cpp
  ping_listener.cpp
  ping_report.cpp
  proxy.cpp
  relay.cpp
  remedies.cpp
  self_connect.cpp
  socket_end.cpp
  socket_state.cpp
  standard_end.cpp
  stop_signals.cpp
  stream_memory.cpp
  sysfs.cpp
  sysfs_devices.cpp
  tasks.cpp
  verbs_probe.cpp)
target_include_directories(rdmasio_command_parts PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}"
  PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(rdmasio_command_parts PUBLIC rdmasio::rdmasio spdlog::spdlog)
target_precompile_headers(rdmasio_command_parts PRIVATE
  <boost/asio/as_tuple.hpp>
  <boost/asio/use_awaitable.hpp>
  <boost/asio/write.hpp>
  <boost/json/value.hpp>
  <rdmasio/any_stream.hpp>
  <rdmasio/rdmasio.hpp>
  <spdlog/fmt/fmt.h>)
rdmasio_strict_warnings(rdmasio_command_parts)
if(RDMASIO_QUICK_PROGRAMS)
  target_compile_options(rdmasio_command_parts PRIVATE -O0)
endif()

add_subdirectory(selftest)
add_executable(rdmasio_command arguments.cpp main.cpp)
set_target_properties(rdmasio_command PROPERTIES OUTPUT_NAME rdmasio)
target_compile_definitions(rdmasio_command PRIVATE RDMASIO_VERSION_TEXT="${PROJECT_VERSION}")
# Optimising CLI11 takes long, and gains nothing.
target_compile_options(rdmasio_command PRIVATE -O0)
# The selftest is not optimised, so it comes last: the first copy of an inline function is kept.
target_link_libraries(rdmasio_command PRIVATE
  rdmasio_command_parts rdmasio::rdmasio rdmasio_selftest CLI11::CLI11)
rdmasio_strict_warnings(rdmasio_command)

get_target_property(library_type rdmasio TYPE)
if(library_type STREQUAL "SHARED_LIBRARY" AND NOT CMAKE_INSTALL_RPATH)
  file(RELATIVE_PATH to_libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_target_properties(rdmasio_command PROPERTIES INSTALL_RPATH "$ORIGIN/${to_libraries}")
endif()
if(RDMASIO_INSTALL)
  install(TARGETS rdmasio_command)
endif()
