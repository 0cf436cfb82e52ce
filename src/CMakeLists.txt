# The objects name no rdma-core library, so that the tests can link them to the simulated fabric.
add_library(rdmasio_objects OBJECT)
foreach(floor core verbs memory cm transport stream channel service rpc)
  add_subdirectory(${floor})
  get_target_property(sources rdmasio_objects SOURCES)
  list(FILTER sources INCLUDE REGEX "/${floor}/[^/]+$")
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${floor})
endforeach()

function(rdmasio_compile_floors objects)
  # Each floor is one translation unit, because Asio's headers take most of a small file's time.
  set_target_properties(${objects} PROPERTIES
    POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_compile_features(${objects} PUBLIC cxx_std_20)
  target_compile_options(${objects} PRIVATE -fno-semantic-interposition)
  target_include_directories(${objects}
    PUBLIC "${PROJECT_SOURCE_DIR}/include"
    PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(${objects}
    PUBLIC Boost::headers RdmaCore::headers Threads::Threads
    PRIVATE spdlog::spdlog)
  target_precompile_headers(${objects} PRIVATE
    <boost/asio/io_context.hpp>
    <boost/asio/posix/stream_descriptor.hpp>
    <boost/asio/ip/basic_endpoint.hpp>
    <boost/asio/deferred.hpp>
    <boost/intrusive/list.hpp>
    <spdlog/fmt/fmt.h>)
  rdmasio_strict_warnings(${objects})
  # GCC takes the files of a unit for headers.
  target_compile_options(${objects} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()
rdmasio_compile_floors(rdmasio_objects)

if(RDMASIO_SANITIZED_SUITES)
  get_target_property(sources rdmasio_objects SOURCES)
  add_library(rdmasio_sanitized_objects OBJECT ${sources})
  rdmasio_compile_floors(rdmasio_sanitized_objects)
  target_compile_options(rdmasio_sanitized_objects PRIVATE
    -O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(rdmasio_sanitized_objects INTERFACE -fsanitize=address,undefined)
endif()

if(RDMASIO_BUILD_TESTS)
  # For the benchmark of what counting costs.
  get_target_property(sources rdmasio_objects SOURCES)
  add_library(rdmasio_uncounted_objects OBJECT EXCLUDE_FROM_ALL ${sources})
  rdmasio_compile_floors(rdmasio_uncounted_objects)
  target_compile_definitions(rdmasio_uncounted_objects PRIVATE RDMASIO_WITHOUT_COUNTING)
  set_target_properties(rdmasio_uncounted_objects PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

function(rdmasio_limit_exports library)
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map")
  target_link_options(${library} PRIVATE "LINKER:--version-script=${script}")
  set_target_properties(${library} PROPERTIES LINK_DEPENDS "${script}")
endfunction()

add_library(rdmasio $<TARGET_OBJECTS:rdmasio_objects>)
add_library(rdmasio::rdmasio ALIAS rdmasio)
set_target_properties(rdmasio PROPERTIES
  LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
rdmasio_limit_exports(rdmasio)
target_compile_features(rdmasio PUBLIC cxx_std_20)
target_include_directories(rdmasio PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(rdmasio
  PUBLIC Boost::headers RdmaCore::rdmacm RdmaCore::ibverbs Threads::Threads
  PRIVATE spdlog::spdlog)
