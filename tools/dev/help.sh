# shellcheck shell=bash
cat <<'HELP'
usage: ./dev COMMAND

  demo                           run the echo samples, on an RDMA device or else in a guest
  demo --as PROFILE|all          the same in a guest, as a vendor's adapter would treat them
  test [CTEST-ARG...]            build and test; `-LE guest` leaves out what needs a guest
  vm [--pair|--count] COMMAND... run a command in a guest with Soft-RoCE and Soft-iWARP
  bench [ARG...]                 measure the library beside raw verbs and its peers
  fuzz [SECONDS [TARGET...]]     run the fuzz targets of test/fuzz, each for 600 s by default
  matrix [CELL...]               build and test with other compilers, Boosts and rdma-cores
  docs                           build the API reference
  lint [FILE...]                 check with clang-format, clang-tidy and shellcheck, and the floors
  format [FILE...]               apply clang-format
  help                           show this text

Each command first names and installs the Debian 12 packages that it lacks.
RDMASIO_PRESET=asan (or tsan, races, release, ci) chooses the build for `test`.
HELP
