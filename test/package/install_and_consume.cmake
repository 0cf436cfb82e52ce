file(REMOVE_RECURSE "${SCRATCH}")
execute_process(
  COMMAND "${CMAKE_COMMAND}" --install "${LIBRARY_BUILD}" --config "${CONFIG}"
    --prefix "${SCRATCH}/installed"
  COMMAND_ERROR_IS_FATAL ANY)

# Moving the package shows that it does not depend on where it was installed.
file(RENAME "${SCRATCH}/installed" "${SCRATCH}/prefix")

execute_process(
  COMMAND "${CMAKE_CTEST_COMMAND}"
    --build-and-test "${CMAKE_CURRENT_LIST_DIR}/consumer" "${SCRATCH}/consumer"
    --build-generator "${GENERATOR}"
    --build-options
      "-DCMAKE_PREFIX_PATH=${SCRATCH}/prefix"
      "-DCMAKE_CXX_COMPILER=${COMPILER}"
      "-DCMAKE_CXX_FLAGS=${FLAGS}"
      "-DBoost_DIR=${Boost_DIR}"
      "-Dspdlog_DIR=${spdlog_DIR}"
    --test-command consumer
  COMMAND_ERROR_IS_FATAL ANY)
