# A consumer outside the checkout builds its echo in each way, and a guest runs it.
set(ways FetchContent)
if(RDMASIO_INSTALL)
  list(APPEND ways find_package pkg-config deb)
endif()

# FetchContent builds the library anew, so it can have the other linkage.
if(BUILD_SHARED_LIBS)
  set(other_linkage OFF)
else()
  set(other_linkage ON)
endif()

foreach(way IN LISTS ways)
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${way}")
  add_test(NAME package.${way}.build
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/consume" ${way} "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}"
      "${output}" "-DBoost_DIR=${Boost_DIR}" "-Dspdlog_DIR=${spdlog_DIR}"
      "-DRdmaCore_ROOT=${RdmaCore_ROOT}" -DBUILD_SHARED_LIBS=${other_linkage} --no-warn-unused-cli)
  set_tests_properties(package.${way}.build PROPERTIES
    FIXTURES_SETUP package_${way} TIMEOUT 900
    ENVIRONMENT "${rdmasio_consumer_environment}")
  rdmasio_add_guest_test(NAME package.${way}.echo TIMEOUT 60
    COMMAND sh -c "[ \"$(LD_LIBRARY_PATH=$0 setarch -R \"$0/echo\" $ROCE_ADDR:0)\" = 'there and back' ]"
      "${output}")
  set_property(TEST package.${way}.echo APPEND PROPERTY FIXTURES_REQUIRED package_${way})
endforeach()
set_tests_properties(package.FetchContent.build PROPERTIES PROCESSORS 3)

# The tests that use only the public API link to a shared library, so that lacks nothing.
add_library(rdmasio_shared SHARED $<TARGET_OBJECTS:rdmasio_objects>)
set_target_properties(rdmasio_shared PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(rdmasio_shared PRIVATE RdmaCore::rdmacm spdlog::spdlog)
rdmasio_limit_exports(rdmasio_shared)
rdmasio_link_test_program(shared_library_tests real
  "rdmasio_suite_cases;rdmasio_socket_cases;rdmasio_memory_cases;rdmasio_thread_cases;rdmasio_call_storm"
  rdmasio_shared)
rdmasio_add_guest_test(NAME package.shared_library TIMEOUT 300
  COMMAND sh -c "RDMASIO_TEST_ADDRESS=$IWARP_ADDR exec setarch -R \"$0\" -t 'asio_*,contexts'"
    $<TARGET_FILE:shared_library_tests>)
add_test(NAME package.exports COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/exports"
  $<TARGET_FILE:rdmasio_shared> "${PROJECT_SOURCE_DIR}/include")
add_test(NAME package.asio_macros COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/asio-macros"
  $<TARGET_FILE:rdmasio_shared> "${CMAKE_CXX_COMPILER}" "-I${PROJECT_SOURCE_DIR}/include"
  "-I$<TARGET_PROPERTY:Boost::headers,INTERFACE_INCLUDE_DIRECTORIES>")

# Each header compiles alone. That takes minutes, so only `./dev matrix` builds it.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/include/*.hpp")
add_library(rdmasio_headers INTERFACE)
target_sources(rdmasio_headers INTERFACE
  FILE_SET HEADERS BASE_DIRS "${PROJECT_SOURCE_DIR}/include" FILES ${headers})
target_link_libraries(rdmasio_headers INTERFACE rdmasio::rdmasio)
set_target_properties(rdmasio_headers PROPERTIES VERIFY_INTERFACE_HEADER_SETS ON)
