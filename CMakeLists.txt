cmake_minimum_required(VERSION 3.25)

file(STRINGS include/rdmasio/version.hpp version REGEX "^#define RDMASIO_VERSION ")
string(REGEX MATCH "[0-9]+" version "${version}")
math(EXPR major "${version} / 10000")
math(EXPR minor "${version} / 100 % 100")
math(EXPR patch "${version} % 100")
project(rdmasio VERSION ${major}.${minor}.${patch} DESCRIPTION "RDMA for Boost.Asio" LANGUAGES CXX)

option(RDMASIO_BUILD_SAMPLES "Build the samples" ${PROJECT_IS_TOP_LEVEL})
option(RDMASIO_BUILD_COMMAND "Build the rdmasio command" ${PROJECT_IS_TOP_LEVEL})
option(RDMASIO_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(RDMASIO_INSTALL "Add the rules that install and package" ${PROJECT_IS_TOP_LEVEL})
option(RDMASIO_SANITIZED_SUITES "Also test a copy of the library with AddressSanitizer and UBSan" OFF)
option(RDMASIO_WERROR "Treat compiler warnings as errors" OFF)

if(NOT DEFINED CMAKE_CXX_STANDARD OR CMAKE_CXX_STANDARD MATCHES "^(98|11|14|17)$")
  set(CMAKE_CXX_STANDARD 20)
endif()
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

list(PREPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(GNUInstallDirs)
include(RdmasioWarnings)

set(RDMASIO_MINIMUM_BOOST 1.81)
find_package(Boost ${RDMASIO_MINIMUM_BOOST} CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(RdmaCore REQUIRED)

add_subdirectory(src)

if(RDMASIO_INSTALL)
  include(RdmasioInstall)
  if(PROJECT_IS_TOP_LEVEL)
    include(RdmasioDebian)
  endif()
endif()

if(RDMASIO_BUILD_COMMAND)
  add_subdirectory(tools/command)
endif()

if(RDMASIO_BUILD_SAMPLES)
  add_subdirectory(samples)
endif()

if(RDMASIO_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
