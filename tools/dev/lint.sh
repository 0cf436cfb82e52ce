# shellcheck shell=bash
# Checks the named files, or all. Every tool runs, whatever the others find.
# shellcheck source=tools/dev/common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source=tools/dev/sources.sh
source "$root/tools/dev/sources.sh"

select_sources "$@"
packages=() units=() failed=()
if ((${#shell_files[@]})); then packages+=(shellcheck); fi
if ((${#python_files[@]})); then packages+=(flake8); fi
if ((${#cpp_files[@]})); then packages+=("${lint_packages[@]}"); fi
install_missing "${packages[@]}"

# In a full run, headers are checked through the files that include them, unless precompiled.
for file in "${cpp_files[@]}"; do
  if [[ $# != 0 || $file == *.cpp || $file == test/support/test.hpp ]]; then units+=("$file"); fi
done

if ((${#shell_files[@]})); then
  shellcheck --external-sources "${shell_files[@]}" || failed+=(shellcheck)
fi
if ((${#python_files[@]})); then
  flake8 "${python_files[@]}" || failed+=(flake8)
fi
if ((${#cpp_files[@]})); then
  clang-format-19 --dry-run --Werror "${cpp_files[@]}" || failed+=("clang-format (run ./dev format)")
  bash tools/dev/floors.sh || failed+=(floors)
  bash tools/dev/tidy.sh "${units[@]}" || failed+=(clang-tidy)
fi
((${#failed[@]} == 0)) || fail "lint failed: ${failed[*]}"
say "lint passed: ${#cpp_files[@]} C++ files, $((${#shell_files[@]} + ${#python_files[@]})) scripts"
