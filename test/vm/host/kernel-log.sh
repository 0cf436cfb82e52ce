# shellcheck shell=bash disable=SC2154
# Reads a guest's kernel log from its serial console, which works even when the guest hangs.

# Prints what guest $1 has logged since the last call.
take_kernel_log() {
  local console=$rig/$1/console taken=0 size
  [[ -e $console ]] || return 0
  if [[ -e $console.taken ]]; then taken=$(<"$console.taken"); fi
  size=$(stat -c %s "$console")
  head -c "$size" "$console" | tail -c "+$((taken + 1))" | tr -d '\r'
  echo "$size" >"$console.taken"
}

shows_kernel_fault() { [[ $1 =~ BUG:|kernel\ BUG|Oops:|Kernel\ panic ]]; }

print_kernel_log() {
  if [[ $2 ]]; then
    say "kernel log of guest $1:"
    echo "$2" >&2
  else
    say "the kernel of guest $1 logged nothing"
  fi
}

# Work that a command left to the kernel can fault after the command has been judged.
# The fault is kept for the shutdown to report, since it is not the next command's doing.
check_idle_kernels() {
  local node log
  for node in "${nodes[@]}"; do
    log=$(take_kernel_log "$node")
    if shows_kernel_fault "$log"; then
      rm -f "$rig/reusable"
      {
        say "a kernel fault followed this command: $(tail -n 1 "$rig/commands" 2>/dev/null)"
        print_kernel_log "$node" "$log"
      } 2>>"$rig/late-faults"
    fi
  done
}
