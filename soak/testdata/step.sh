#!/bin/sh
# step.sh NUMBER writes in the ledger that it ran, and prints what no other run of any step prints.
set -e
self=$(uname -n)
ledger=/var/lib/soak/$self
verb=begin
[ -e /var/lib/boot-work-done ] && [ -e /run/cloud-init/result.json ] || verb=early
echo "$verb $1" >>"$ledger"
run=$(grep -c " $1\$" "$ledger")
for part in 1 2 3; do
  seq -f "$self $1 $run $part %g" 200
  echo "$self $1 $run $part" >&2
  sleep 0.03
done
echo end >>"$ledger"
