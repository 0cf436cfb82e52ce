# It is also loaded into the shell, which has no sanitizer's runtime.
add_library(rdmasio_shim MODULE shim.cpp "${PROJECT_SOURCE_DIR}/testing/fabric/profiles.cpp")
target_include_directories(rdmasio_shim PRIVATE "${PROJECT_SOURCE_DIR}/testing")
target_compile_options(rdmasio_shim PRIVATE -fno-sanitize=all)
target_link_options(rdmasio_shim PRIVATE -fno-sanitize=all)
target_link_libraries(rdmasio_shim PRIVATE RdmaCore::headers ${CMAKE_DL_LIBS})
rdmasio_strict_warnings(rdmasio_shim)

if(RDMASIO_BUILD_SAMPLES)
  rdmasio_add_guest_test(NAME shim.demo TIMEOUT 300
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/demo" "$<TARGET_FILE_DIR:echo_server>"
      "$<TARGET_FILE:rdmasio_shim>" all)
endif()
