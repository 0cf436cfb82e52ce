# Finds rdma-core and defines:
#   RdmaCore::headers   its headers alone, for code that is linked to another implementation
#   RdmaCore::ibverbs   libibverbs
#   RdmaCore::rdmacm    librdmacm, and libibverbs with it
# Set RdmaCore_ROOT to prefer a copy outside the usual places.

find_path(RdmaCore_IBVERBS_INCLUDE_DIR infiniband/verbs.h)
find_path(RdmaCore_RDMACM_INCLUDE_DIR rdma/rdma_cma.h)
find_library(RdmaCore_IBVERBS_LIBRARY ibverbs)
find_library(RdmaCore_RDMACM_LIBRARY rdmacm)
mark_as_advanced(
  RdmaCore_IBVERBS_INCLUDE_DIR RdmaCore_RDMACM_INCLUDE_DIR
  RdmaCore_IBVERBS_LIBRARY RdmaCore_RDMACM_LIBRARY)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(RdmaCore
  REQUIRED_VARS
    RdmaCore_RDMACM_LIBRARY RdmaCore_RDMACM_INCLUDE_DIR
    RdmaCore_IBVERBS_LIBRARY RdmaCore_IBVERBS_INCLUDE_DIR
  REASON_FAILURE_MESSAGE
    "Install rdma-core's development files (on Debian: librdmacm-dev and libibverbs-dev).")

if(RdmaCore_FOUND AND NOT TARGET RdmaCore::headers)
  add_library(RdmaCore::headers INTERFACE IMPORTED)
  target_include_directories(RdmaCore::headers INTERFACE
    "${RdmaCore_IBVERBS_INCLUDE_DIR}" "${RdmaCore_RDMACM_INCLUDE_DIR}")

  add_library(RdmaCore::ibverbs UNKNOWN IMPORTED)
  set_target_properties(RdmaCore::ibverbs PROPERTIES
    IMPORTED_LOCATION "${RdmaCore_IBVERBS_LIBRARY}"
    INTERFACE_LINK_LIBRARIES RdmaCore::headers)

  add_library(RdmaCore::rdmacm UNKNOWN IMPORTED)
  set_target_properties(RdmaCore::rdmacm PROPERTIES
    IMPORTED_LOCATION "${RdmaCore_RDMACM_LIBRARY}"
    INTERFACE_LINK_LIBRARIES RdmaCore::ibverbs)
endif()
