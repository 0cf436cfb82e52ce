# shellcheck shell=bash
# Runs clang-tidy on the named files, one to a processor.
# shellcheck source=tools/dev/common.sh
source "$(dirname "$0")/common.sh"

# A configuration of its own, because Clang cannot read GCC's precompiled headers.
build=$root/build/lint
configure default "$build" -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DRDMASIO_WERROR=OFF

# Holds the output back so that the findings of two files do not mix.
tidy_unit() {
  local output
  if output=$(clang-tidy-22 -p "$1" --quiet --config-file=.clang-tidy \
    --extra-arg=-Wno-unknown-warning-option "$2" 2>&1); then
    echo "clang-tidy: $2 is clean"
  else
    echo "clang-tidy: $2:"$'\n'"$output" | grep -vE '^[0-9]+ warnings? generated'
    return 1
  fi
}
export -f tidy_unit
python3 "$root/tools/dev/units.py" "$build/compile_commands.json" "$@" |
  xargs -d '\n' -n 1 -P "$(nproc)" bash -c 'tidy_unit "$@"' tidy_unit "$build"
