# The fabric answers these calls, so that a test does the same whoever runs it.
set(rdmasio_fabric_wraps "--wrap=getrlimit,--wrap=capget")
set(rdmasio_fabric_wraps "${rdmasio_fabric_wraps}" PARENT_SCOPE)
add_subdirectory(fabric)

# The whole library, with the fabric in place of rdma-core.
add_library(rdmasio_testing_archive STATIC
  testing.cpp $<TARGET_OBJECTS:rdmasio_objects> $<TARGET_OBJECTS:rdmasio_fabric>)
set_target_properties(rdmasio_testing_archive PROPERTIES
  OUTPUT_NAME rdmasio_testing EXPORT_NAME testing_archive POSITION_INDEPENDENT_CODE ON)
target_compile_features(rdmasio_testing_archive PUBLIC cxx_std_20)
target_include_directories(rdmasio_testing_archive
  PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
  PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(rdmasio_testing_archive
  PUBLIC Boost::headers RdmaCore::headers Threads::Threads
  PRIVATE spdlog::spdlog)
rdmasio_strict_warnings(rdmasio_testing_archive)

# All of the archive is linked. Nothing is then taken from rdmasio::rdmasio or from rdma-core, even if
# the code under test names them.
add_library(rdmasio_testing INTERFACE)
add_library(rdmasio::testing ALIAS rdmasio_testing)
set_target_properties(rdmasio_testing PROPERTIES EXPORT_NAME testing)
target_link_libraries(rdmasio_testing INTERFACE
  "$<LINK_LIBRARY:WHOLE_ARCHIVE,$<TARGET_NAME:rdmasio_testing_archive>>")
target_link_options(rdmasio_testing INTERFACE LINKER:${rdmasio_fabric_wraps})
