# shellcheck shell=sh disable=SC2089,SC2090
# Source it to have Go compile a third faster, for tests and linters but not for benchmarks: with
# no debug information, and with no inlining in the clouds' clients, which are most of the code.
GOFLAGS="-gcflags=all=-dwarf=false"
for clients in github.com/aws/aws-sdk-go-v2/service google.golang.org cloud.google.com github.com/envoyproxy; do
  GOFLAGS="$GOFLAGS '-gcflags=$clients/...=-dwarf=false -l'"
done
export GOFLAGS
