add_library(rdmasio_selftest STATIC
  assumption_checks.cpp
  check_job.cpp
  checks.cpp
  connection_checks.cpp
  datagram_checks.cpp
  lifecycle_checks.cpp
  line_link.cpp
  one_sided_checks.cpp
  pattern.cpp
  peer.cpp
  raw_queue_pair.cpp
  report.cpp
  result.cpp
  selftest.cpp
  service_checks.cpp
  side.cpp
  site.cpp
  socket_checks.cpp
  survey.cpp
  transfers.cpp
  worker.cpp)
# Asio's headers and optimising coroutines would take most of the build's time.
set_target_properties(rdmasio_selftest PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(rdmasio_selftest PRIVATE -O0
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_compile_definitions(rdmasio_selftest PRIVATE RDMASIO_VERSION_TEXT="${PROJECT_VERSION}")
target_include_directories(rdmasio_selftest PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(rdmasio_selftest PRIVATE rdmasio_command_parts ${CMAKE_DL_LIBS})
if(RDMASIO_QUICK_PROGRAMS)
  target_precompile_headers(rdmasio_selftest REUSE_FROM rdmasio_command_parts)
endif()
rdmasio_strict_warnings(rdmasio_selftest)
