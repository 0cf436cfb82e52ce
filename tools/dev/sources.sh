# shellcheck shell=bash disable=SC2034,SC2154
# Chooses the files to check or format.

is_shell_script() {
  [[ $1 == *.sh ]] || head -n 1 "$1" | grep -qIE '^#!.*\b(ba)?sh\b'
}

list_project_files() {
  find "$root" -mindepth 1 -type d \( -name .git -o -path "$root/build" -o \
    -exec test -e {}/CMakeCache.txt \; \) -prune -o -type f -print | sort
}

# Sorts the named files, or else the whole project, into cpp_files, shell_files and python_files.
# Leaves the current folder at the project's root, to which the names are relative.
select_sources() {
  local file files
  for file; do [[ -f $file ]] || fail "'$file' is not a file"; done
  if (($#)); then files=("$@"); else mapfile -t files < <(list_project_files); fi
  mapfile -t files < <(realpath --relative-base="$root" -- "${files[@]}")
  cd "$root" || exit
  cpp_files=() shell_files=() python_files=()
  for file in "${files[@]}"; do
    if [[ $file =~ \.(cpp|hpp|ipp|h)$ ]]; then
      cpp_files+=("$file")
    elif [[ $file == *.py ]]; then
      python_files+=("$file")
    elif is_shell_script "$file"; then
      shell_files+=("$file")
    elif (($#)); then
      fail "'$file' is not C++, Python or a shell script"
    fi
  done
}
