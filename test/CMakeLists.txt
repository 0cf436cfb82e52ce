find_package(Boost ${RDMASIO_MINIMUM_BOOST} CONFIG REQUIRED COMPONENTS context unit_test_framework)

add_subdirectory(vm)
add_subdirectory(fabric)
add_subdirectory(support)
add_subdirectory(suite)
add_subdirectory(interop)
add_subdirectory(bench)
add_subdirectory(package)
