# shellcheck shell=bash
# Builds and tests with each supported compiler, Boost, rdma-core and linkage. Any two values of the
# first three meet in some cell. Each runs the repeats that CI leaves out, and the cell `gcc` the
# sanitized ones too.
# shellcheck source=tools/dev/common.sh
source "$(dirname "$0")/common.sh"

# Name: compiler, Boost, rdma-core, whether the library is shared. "new" is conda-forge's.
declare -A cells=(
  [gcc]="g++-12 debian debian OFF"
  [gcc-new]="g++-12 new new ON"
  [clang-new-boost]="clang++-19 new debian OFF"
  [clang-new-rdma]="clang++-19 debian new ON"
)
chosen=("$@")
if (($# == 0)); then mapfile -t chosen < <(printf '%s\n' "${!cells[@]}" | sort); fi
for name in "${chosen[@]}"; do
  [[ ${cells[$name]:-} ]] || fail "there is no cell '$name'; the cells are: ${!cells[*]}"
done

# from_conda_forge NAME PACKAGE...: prints the prefix that holds them.
from_conda_forge() {
  local prefix=$root/build/matrix/$1
  command -v micromamba >/dev/null || fail "the newest $1 comes from conda-forge; install micromamba"
  [[ -d $prefix ]] || micromamba create --yes --quiet -p "$prefix" -c conda-forge "${@:2}" >&2
  echo "$prefix"
}

run_cell() {
  local compiler boost rdma_core shared prefix build=$root/build/matrix/$1
  read -r compiler boost rdma_core shared <<<"${cells[$1]}"
  local settings=("-DCMAKE_CXX_COMPILER=$compiler" "-DBUILD_SHARED_LIBS=$shared")
  if [[ $1 == gcc ]]; then settings+=(-DRDMASIO_SANITIZED_SUITES=ON); fi
  if [[ $boost == new ]]; then
    prefix=$(from_conda_forge boost libboost-devel)
    # Its libraries need the newer libstdc++ beside them, which programs find when they run.
    settings+=("-DBoost_ROOT=$prefix" "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--allow-shlib-undefined")
  fi
  if [[ $rdma_core == new ]]; then
    prefix=$(from_conda_forge rdma-core rdma-core)
    settings+=("-DRdmaCore_ROOT=$prefix")
  fi
  configure default "$build" "${settings[@]}"
  cmake --build "$build" --parallel "$(nproc)" --target all all_verify_interface_header_sets
  ctest --test-dir "$build" --output-on-failure --no-tests=error --parallel "$((2 * $(nproc) + 1))"
}

install_missing "${test_packages[@]}" "${guest_packages[@]}" clang-19
provide_promtool
for name in "${chosen[@]}"; do
  say "cell $name: ${cells[$name]}"
  run_cell "$name"
done
say "passed: ${chosen[*]}"
