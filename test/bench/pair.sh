# shellcheck shell=bash
# How `play` plays a match between two guests. The first is the client, and prints for both.
# They meet through files in the folder RDMASIO_BENCH_MEETING, at which neither looks during a match.

delay_link() {
  # The default limit of 1,000 packets could drop some of a window.
  tc qdisc change dev eth0 root netem delay "$1" limit 100000
}

# serve_in_pair NOTE SECONDS COMMAND...
serve_in_pair() {
  local note=$1 line
  {
    limited "${@:2}" | while read -r line; do
      if [[ $line == listening* ]]; then : >"$note.listening"; else echo "$line"; fi
    done
    echo "${PIPESTATUS[0]}"
  } >"$TMPDIR/said"
  cp "$TMPDIR/said" "$note.part" && mv "$note.part" "$note.ended"
}

# call_in_pair NOTE SECONDS COMMAND...
call_in_pair() {
  local note=$1 output='' status=none
  until [[ -e $note.listening || -e $note.ended ]]; do sleep 0.1; done
  if [[ -e $note.listening ]]; then
    output=$(limited "${@:2}")
    status=$?
  fi
  echo "$output"
  until [[ -e $note.ended ]]; do sleep 0.1; done
  head -n -1 "$note.ended"
  echo "status $status $(tail -n 1 "$note.ended")"
}

# play_in_pair NUMBER SECONDS COMMAND...
play_in_pair() {
  local note=$RDMASIO_BENCH_MEETING/$1 seconds=$2 command=("${@:3}")
  if [[ $NODE == 1 ]]; then
    call_in_pair "$note" "$seconds" "${command[@]/#@SIDE/client}"
  else
    serve_in_pair "$note" "$seconds" "${command[@]/#@SIDE/server}"
  fi
}
