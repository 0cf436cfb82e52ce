include(CMakePackageConfigHelpers)

get_target_property(RDMASIO_LIBRARY_TYPE rdmasio TYPE)

install(TARGETS rdmasio rdmasio_testing rdmasio_testing_archive
  EXPORT rdmasioTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" TYPE INCLUDE)
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/rdmasio")

function(rdmasio_install_cmake_package)
  set(folder "${CMAKE_INSTALL_LIBDIR}/cmake/rdmasio")
  install(EXPORT rdmasioTargets NAMESPACE rdmasio:: DESTINATION "${folder}")
  configure_package_config_file(
    "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/rdmasioConfig.cmake.in"
    "${PROJECT_BINARY_DIR}/rdmasioConfig.cmake"
    INSTALL_DESTINATION "${folder}")
  write_basic_package_version_file("${PROJECT_BINARY_DIR}/rdmasioConfigVersion.cmake"
    COMPATIBILITY AnyNewerVersion)
  install(
    FILES
      "${PROJECT_BINARY_DIR}/rdmasioConfig.cmake"
      "${PROJECT_BINARY_DIR}/rdmasioConfigVersion.cmake"
      "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/FindRdmaCore.cmake"
    DESTINATION "${folder}")
endfunction()
rdmasio_install_cmake_package()

# Its paths are relative to itself, so that it holds for any prefix.
function(rdmasio_install_pkg_config)
  file(RELATIVE_PATH pc_to_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
  file(RELATIVE_PATH pc_libdir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  file(RELATIVE_PATH pc_includedir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  if(RDMASIO_LIBRARY_TYPE STREQUAL "STATIC_LIBRARY")
    set(pc_static_requires " spdlog")
  endif()
  # Boost has no pkg-config file.
  get_target_property(boost_folder Boost::headers INTERFACE_INCLUDE_DIRECTORIES)
  if(NOT boost_folder IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    set(pc_boost_flags " -isystem ${boost_folder}")
  endif()
  foreach(file rdmasio.pc rdmasio-testing.pc)
    configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${file}.in" ${file} @ONLY)
    install(FILES "${PROJECT_BINARY_DIR}/${file}" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
  endforeach()
endfunction()
rdmasio_install_pkg_config()
