# shellcheck shell=bash
# Runs the selftest and examines its report. Every test here sources it, and takes as arguments the
# folders of the command and of this test's own programs.
# shellcheck source=test/interop/processes.sh
source "$(dirname "$0")/../../interop/processes.sh"

# report STATUS COMMAND...: the command must exit with that status.
report() {
  local status=0
  echo "[$SECONDS s] ${*:2}"
  "${@:2}" >"$logs/report" 2>"$logs/report.errors" || status=$?
  if ((status != $1)); then
    grep FAIL "$logs/report" || true
    fail "it exited with $status, not $1"
  fi
}

# expect_line PATTERN...: the report has a match for each extended regular expression.
expect_line() {
  local text pattern
  text=$(<"$logs/report")
  for pattern; do
    [[ $text =~ ${pattern//.\*/[^$'\n']*} ]] || fail "no line of the report matches: $pattern"
  done
}

# expect_passes CHECK...
expect_passes() { expect_line "${@/#/pass +}"; }
