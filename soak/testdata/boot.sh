# shellcheck shell=sh
# Runs first on every boot. /var/lib/soak is a folder of the test's, so a ledger outlives its host.
(
  umask 0
  echo boot >>"/var/lib/soak/$(uname -n)"
)
