# The consumer gets this build's flags, without which it could not link a sanitized library.
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
add_test(NAME package.install_and_consume
  COMMAND "${CMAKE_COMMAND}"
    "-DLIBRARY_BUILD=${PROJECT_BINARY_DIR}"
    "-DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/scratch"
    "-DCONFIG=$<CONFIG>"
    "-DGENERATOR=${CMAKE_GENERATOR}"
    "-DCOMPILER=${CMAKE_CXX_COMPILER}"
    "-DFLAGS=${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}"
    "-DBoost_DIR=${Boost_DIR}"
    "-Dspdlog_DIR=${spdlog_DIR}"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/install_and_consume.cmake")
set_tests_properties(package.install_and_consume PROPERTIES TIMEOUT 300)
