# shellcheck shell=bash
# Runs each named fuzz target, or all, for some seconds. Their corpora stay in the build folder.
# shellcheck source=tools/dev/common.sh
source "$(dirname "$0")/common.sh"

seconds=${1:-600}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || fail "'$seconds' is not a number of seconds"
targets=("${@:2}")
if ((${#targets[@]} == 0)); then
  mapfile -t targets < <(basename -s .cpp "$root"/test/fuzz/*.cpp)
fi

install_missing "${test_packages[@]}" clang-19 libclang-rt-19-dev
build=$root/build/fuzz
configure fuzz "$build"
cmake --build "$build" --parallel "$(nproc)" --target "${targets[@]/#/fuzz_}"
for target in "${targets[@]}"; do
  mkdir -p "$build/corpus/$target"
  "$build/test/fuzz/fuzz_$target" -max_total_time="$seconds" -max_len=1024 -timeout=20 \
    -use_value_profile=1 -verbosity=0 -print_final_stats=1 -artifact_prefix="$build/$target-" \
    "$build/corpus/$target" || fail "$target found a fault; its input is in $build"
  say "$target found nothing in $seconds s"
done
