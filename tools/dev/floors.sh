# shellcheck shell=bash
# Fails if a folder of src/ includes one that is above it or beside it.
# shellcheck source=tools/dev/common.sh
source "$(dirname "$0")/common.sh"

declare -A height=([core]=0 [verbs]=1 [memory]=2 [cm]=2 [transport]=3 [stream]=4 [channel]=4
  [service]=5 [rpc]=6)
cd "$root/src" || exit
status=0
while IFS=: read -r file used; do
  floor=${file%%/*}
  if [[ $used != "$floor" ]] && ((${height[$used]:-99} >= ${height[$floor]:--1})); then
    say "src/$file includes from $used/, which is not below it"
    status=1
  fi
done < <(grep -roP '^#include "\K[^/"]+(?=/)' -- */)
exit "$status"
