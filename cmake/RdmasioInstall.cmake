include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/rdmasio")

target_compile_features(rdmasio PUBLIC cxx_std_20)
get_target_property(RDMASIO_LIBRARY_TYPE rdmasio TYPE)

install(TARGETS rdmasio EXPORT rdmasioTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" TYPE INCLUDE)
install(EXPORT rdmasioTargets NAMESPACE rdmasio:: DESTINATION "${package_dir}")
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/rdmasio")

configure_package_config_file(
  "${CMAKE_CURRENT_LIST_DIR}/rdmasioConfig.cmake.in" "${PROJECT_BINARY_DIR}/rdmasioConfig.cmake"
  INSTALL_DESTINATION "${package_dir}")
# Before 1.0, a new minor version may break its users.
write_basic_package_version_file("${PROJECT_BINARY_DIR}/rdmasioConfigVersion.cmake"
  COMPATIBILITY SameMinorVersion)
install(
  FILES
    "${PROJECT_BINARY_DIR}/rdmasioConfig.cmake"
    "${PROJECT_BINARY_DIR}/rdmasioConfigVersion.cmake"
    "${CMAKE_CURRENT_LIST_DIR}/FindRdmaCore.cmake"
  DESTINATION "${package_dir}")
