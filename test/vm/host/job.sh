# shellcheck shell=bash disable=SC2154
# Runs one command in every guest of a booted rig.

# How long a guest may take to kill a command, and to finish one that has failed in its peer.
readonly grace_seconds=10
readonly forwarded_variables='^(RDMASIO_|BOOST_TEST_|SPDLOG_|(A|L|T|UB)SAN_OPTIONS$|LD_LIBRARY_PATH$)'

print_job_script() {
  local name
  for name in $(compgen -e); do
    if [[ $name =~ $forwarded_variables ]]; then echo "export $name=${!name@Q}"; fi
  done
  echo "export PATH=${PATH@Q}:/usr/sbin:/sbin"
  echo "cd -- ${PWD@Q} && exec -- ${*@Q}"
}

# Opening the pipe for reading as well cannot block, even if QEMU is gone.
send_request() { echo "${*:2}" 1<>"$rig/$1/requests.in"; }

job_is_pending() { [[ ! -s $rig/$1/$job/status ]] && guest_is_running "$1"; }

job_has_failed() {
  ! job_is_pending "$1" && [[ ! -s $rig/$1/$job/status || $(<"$rig/$1/$job/status") != 0 ]]
}

# Waits at most $1 seconds for every guest, and not much longer than the first one that fails.
await_job() {
  local node pending deadline=$((SECONDS + $1))
  while ((SECONDS <= deadline)); do
    pending=false
    for node in "${nodes[@]}"; do
      if job_is_pending "$node"; then
        pending=true
      elif job_has_failed "$node" && ((deadline > SECONDS + grace_seconds)); then
        deadline=$((SECONDS + grace_seconds))
      fi
    done
    $pending || return 0
    sleep 0.2
  done
  return 1
}

# The host keeps the time: a guest's clock stops when it hangs, and races when it counts.
enforce_time_limit() {
  local node
  await_job "$1" && return
  for node in "${nodes[@]}"; do
    if job_is_pending "$node"; then
      : >"$rig/$node/$job/aborted"
      send_request "$node" abort
    fi
  done
  await_job "$grace_seconds" || true
}

# Copies the output of guest $1 until process $2 ends.
follow_output() {
  local follow=(tail -c +1 -f -s 0.05 --pid "$2" "$rig/$1/$job/output")
  if [[ $mode == pair ]]; then "${follow[@]}" | sed -u "s/^/[$1] /"; else "${follow[@]}"; fi
}

# Sets `status` from the first guest whose command failed by itself, if there is one.
judge_job() {
  local limit=$1 node result reusable=true own=0 imposed=0 logs=()
  for node in "${nodes[@]}"; do
    result=$rig/$node/$job
    logs[node]=$(take_kernel_log "$node")
    if shows_kernel_fault "${logs[node]}"; then
      say "the kernel of guest $node logged a fault"
      own=$guest_failed reusable=false
    fi
    if [[ ! -s $result/status ]]; then
      reusable=false
      if [[ -e $result/aborted ]]; then
        say "guest $node no longer answers"
      else
        say "guest $node died"
        cat "$rig/$node/qemu" >&2
        own=$guest_failed
      fi
    elif [[ ! -e $result/aborted ]] && ((own == 0)); then
      own=$(<"$result/status")
      ((own == 0)) || say "the command exited with status $own in guest $node"
    fi
    if [[ -e $result/aborted ]]; then imposed=$timed_out; fi
  done
  if ((imposed && own)); then
    say "the command was stopped where it had not finished"
  elif ((imposed)); then
    say "the command was stopped at its time limit of $limit s"
  fi
  status=$((own ? own : imposed))
  if ((status)); then
    for node in "${nodes[@]}"; do print_kernel_log "$node" "${logs[node]}"; done
  fi
  if $reusable; then : >"$rig/reusable"; fi
}

# run_job SECONDS COMMAND [ARG...]
run_job() {
  local limit=$1 job node timer status
  shift
  # Only a job that is seen through restores this, so an interrupted one leads to a new boot.
  rm "$rig/reusable"
  echo "${*@Q}" >>"$rig/commands"
  job=job$(wc -l <"$rig/commands")
  for node in "${nodes[@]}"; do
    mkdir "$rig/$node/$job"
    (cd -P . && print_job_script "$@") >"$rig/$node/$job/command"
    : >"$rig/$node/$job/output"
    send_request "$node" run "$job"
  done
  enforce_time_limit "$limit" &
  timer=$!
  for node in "${nodes[@]}"; do follow_output "$node" "$timer" & done
  wait
  judge_job "$limit"
  return "$status"
}
