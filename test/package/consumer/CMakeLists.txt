cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(RDMASIO_URL)
  include(FetchContent)
  FetchContent_Declare(rdmasio GIT_REPOSITORY "${RDMASIO_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(rdmasio)
else()
  find_package(rdmasio 1.0 REQUIRED)
endif()

add_executable(echo echo.cpp)
target_link_libraries(echo PRIVATE rdmasio::rdmasio)
