cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES CXX)

find_package(rdmasio REQUIRED)

add_executable(failover_test failover_test.cpp)
target_link_libraries(failover_test PRIVATE rdmasio::testing)

# An unchanged program, whose code is in a library that names the real rdmasio.
add_library(echo_code STATIC echo.cpp)
target_link_libraries(echo_code PUBLIC rdmasio::rdmasio)
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_executable(echo empty.cpp)
target_link_libraries(echo PRIVATE rdmasio::testing echo_code)
