#!/usr/bin/env bash
# Runs echo_server and two of its clients, each as a process: one is refused and one is served.
set -euo pipefail

if (($# != 2)); then
  echo "usage: demo.sh SAMPLES_DIR HOST" >&2
  echo "HOST is the name or IP address of an RDMA interface of this machine." >&2
  exit 2
fi
samples=$1 host=$2 token=open-sesame
if [[ $host == *:* ]]; then host="[$host]"; fi

fail() {
  echo "demo: $*" >&2
  exit 1
}

echo "== Starting the server"
exec {server_output}< <(exec "$samples/echo_server" "$host:0" "$token" 2>&1)
server=$!
trap 'kill -KILL "$server" 2>/dev/null || true' EXIT
read -r -t 60 -u "$server_output" line || fail "the server did not start"
[[ $line == "listening on "* ]] || fail "the server does not listen: $line"
echo "$line"
address=${line#listening on }

echo $'\n'"== A client with the wrong token"
if output=$(timeout 60 "$samples/echo_client" "$address" guess 2>&1); then
  fail "the server admitted it"
fi
echo "$output"
[[ $output == *"the server refused: wrong token"* ]] || fail "the server's reason did not arrive"

echo $'\n'"== A client with the right token, which checks every echoed byte"
timeout 60 "$samples/echo_client" "$address" "$token" || fail "the client failed"

echo $'\n'"== Stopping the server, which has logged"
kill -TERM "$server" || fail "the server had already ended: $(cat <&"$server_output")"
log=$(timeout 60 cat <&"$server_output") || fail "the server did not stop"
trap - EXIT
echo "$log"
wait "$server" || fail "the server's exit status was $?"
[[ $log != *error:* ]] || fail "the server reported an error"

echo $'\n'"The demo passed. Timings on a soft device in an emulated guest say nothing about hardware."
