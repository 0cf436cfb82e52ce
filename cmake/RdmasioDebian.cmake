# `cpack` makes one package of all that is installed.
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The rdmasio project")
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The library, its headers and the rdmasio command.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Asio's types are in the interface, so programs need the Boost that the library was built with.
string(REGEX MATCH "^[0-9]+\\.[0-9]+" boost_release "${Boost_VERSION}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS
  "libboost${boost_release}-dev, libibverbs-dev, librdmacm-dev, libspdlog-dev, ibverbs-providers")
include(CPack)
