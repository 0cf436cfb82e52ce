# shellcheck shell=bash
# Runs clang-tidy on the named files, one to a processor.
# shellcheck source=tools/dev/common.sh
source "$(dirname "$0")/common.sh"

export GLIBC_TUNABLES=$compiler_tunables

# A configuration of its own, because Clang cannot read GCC's precompiled headers.
build=$root/build/lint
configure default "$build" -DCMAKE_CXX_COMPILER=clang++-22 -DRDMASIO_WERROR=OFF
ninja -C "$build" -t targets all | sed -n 's/\.pch: .*/.pch/p' | xargs ninja -C "$build" --quiet

# A clean unit is not checked again until it, a header or a setting changes.
mkdir -p "$build/clean"
surroundings=$({
  clang-tidy-22 --version
  dpkg-query -W '*-dev' 2>/dev/null || date
  cat .clang-tidy "$0" "$build/compile_commands.json"
  find include samples src test testing tools -name '*.hpp' -print0 | sort -z | xargs -0 sha256sum
} | sha256sum)
export surroundings

# Holds the output back so that the findings of two files do not mix.
tidy_unit() {
  local output members receipt database=$1
  if [[ $2 == *.hpp ]]; then database=$1/headers; fi
  mapfile -t members < <(sed -n 's/^#include "\(.*\.cpp\)"$/\1/p' "$2")
  receipt=$1/clean/$(sha256sum - "$2" "${members[@]}" <<<"$surroundings" | sha256sum | cut -c1-32)
  if [[ -e $receipt ]]; then return; fi
  if output=$(clang-tidy-22 -p "$database" --quiet --config-file=.clang-tidy \
    --extra-arg=-Wno-unknown-warning-option "$2" 2>&1); then
    touch "$receipt"
    echo "clang-tidy: $2 is clean"
  else
    echo "clang-tidy: $2:"$'\n'"$output" | grep -vE '^[0-9]+ warnings? generated'
    return 1
  fi
}
export -f tidy_unit
python3 "$root/tools/dev/units.py" "$build/compile_commands.json" "$@" |
  xargs -d '\n' -n 1 -P "$(nproc)" bash -c 'tidy_unit "$@"' tidy_unit "$build"
