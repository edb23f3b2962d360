# shellcheck shell=sh disable=SC2089,SC2090
# Source it to have Go compile a third faster, for tests and linters but not for benchmarks. Nothing
# gets debug information. The clouds' clients, which are most of the code, are not optimised or
# instrumented for the race detector. The compiler and the linter trade memory for less collecting.
GOFLAGS="-gcflags=all=-dwarf=false"
for clients in github.com/aws/aws-sdk-go-v2/service google.golang.org cloud.google.com github.com/envoyproxy; do
  GOFLAGS="$GOFLAGS '-gcflags=$clients/...=-dwarf=false -N -l -race=false'"
done
export GOFLAGS GOGC=300
