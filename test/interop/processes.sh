# shellcheck shell=bash
# Starts named processes, waits for conditions and checks outcomes. Every test here sources it, and
# takes as arguments the folders of the samples and of interop_peer.
set -euo pipefail
PATH=$1:$2:$PATH

logs=$(mktemp -d)
declare -A pid_of=()

clean_up() {
  if ((${#pid_of[@]})); then kill -KILL "${pid_of[@]}" 2>/dev/null || true; fi
  rm -r "$logs"
}
trap clean_up EXIT

fail() {
  echo "FAILED: $*"
  tail -v -n 30 "$logs"/* | cut -c -200
  exit 1
}

# start NAME COMMAND...
start() {
  : >"$logs/$1"
  "${@:2}" >>"$logs/$1" 2>"$logs/$1.errors" &
  pid_of[$1]=$!
}

# Reading this pipe only times out. That paces a wait without the cost of a process under emulation.
exec {silence}<> <(:)

# wait_until CONDITION...
wait_until() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || fail "waited in vain for: $*"
    read -r -t 0.05 -u "$silence" || true
  done
}

# A zombie counts: while it runs only builtins, bash sometimes leaves one unreaped.
has_ended() {
  local state
  read -r _ _ state _ 2>/dev/null <"/proc/${pid_of[$1]}/stat" || return 0
  [[ $state == Z ]]
}

# finish NAME [STATUS]: the process must end with that status, by default 0.
finish() {
  local status=0
  wait_until has_ended "$1"
  wait "${pid_of[$1]}" || status=$?
  unset "pid_of[$1]"
  ((status == ${2:-0})) || fail "$1 exited with $status, not ${2:-0}"
}

# run STATUS NAME COMMAND...
run() {
  start "${@:2}"
  finish "$2" "$1"
}

signal() { kill "-$1" "${pid_of[$2]}"; }

is_stopped() {
  local thread state
  for thread in "/proc/${pid_of[$1]}"/task/*; do
    read -r _ _ state _ <"$thread/stat" && [[ $state == T ]] || return 1
  done
}

pause() {
  signal STOP "$1"
  wait_until is_stopped "$1"
}

said() { [[ $(<"$logs/$1") == *"$2"* ]]; }
expect_said() { said "$@" || fail "$1 did not say: $2"; }
expect_no_error() { [[ ! -s $logs/$1.errors ]] || fail "$1 reported an error"; }

# For the library's servers, which say when they listen.
start_server() {
  start server "$@"
  wait_until said server "listening on"
}

# endpoint HOST PORT
endpoint() { if [[ $1 == *:* ]]; then echo "[$1]:$2"; else echo "$1:$2"; fi; }

# Sets host, port and address for a case. Each has a new port, as iWARP's linger in TCP's TIME_WAIT.
# The count starts from the process id, so that the next test in this guest has others.
port=$((10000 + $$ % 200 * 100))
begin_case() {
  host=$2 port=$((port + 1))
  address=$(endpoint "$host" "$port")
  echo "[$SECONDS s] $1 at $address"
}

# has_id STATE: whether the kernel has a connection manager id in that state on the case's port.
has_id() {
  local line
  while read -r line; do
    if [[ $line == *"state $1 "* && $line =~ src-addr\ [^\ ]*:$port( |$) ]]; then return; fi
  done < <(rdma resource show cm_id)
  return 1
}
