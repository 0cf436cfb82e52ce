# shellcheck shell=bash
# Runs clang-tidy on the named files, one to a processor.
# shellcheck source=tools/dev/common.sh
source "$(dirname "$0")/common.sh"

# A configuration of its own, because Clang cannot read GCC's precompiled headers.
build=$root/build/lint
configure default "$build" -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DRDMASIO_WERROR=OFF

# clang-tidy would check a file once for each target that compiles it.
python3 - "$build/compile_commands.json" <<'PYTHON'
import json, pathlib, sys
database = pathlib.Path(sys.argv[1])
by_file = {entry["file"]: entry for entry in reversed(json.loads(database.read_text()))}
database.write_text(json.dumps(list(by_file.values())))
PYTHON

# Holds the output back so that the findings of two files do not mix.
tidy_file() {
  local output
  if output=$(clang-tidy-19 -p "$1" --quiet --extra-arg=-Wno-unknown-warning-option "$2" 2>&1); then
    echo "clang-tidy: $2 is clean"
  else
    echo "clang-tidy: $2:"$'\n'"$output" | grep -vE '^[0-9]+ warnings? generated'
    return 1
  fi
}
export -f tidy_file
printf '%s\0' "$@" | xargs -0 -n 1 -P "$(nproc)" bash -c 'tidy_file "$@"' tidy_file "$build"
