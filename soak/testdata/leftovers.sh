# shellcheck shell=sh
# Prints muster's files, and every process but init, sshd's listener and this script's own.
find /var/tmp /tmp /home /root /srv /dev/shm -name '*muster*'
ps -e -o sid= -o pid= -o args= | while read -r session pid command; do
  case $command in *'[listener]'*) continue ;; esac
  [ "$session" = $$ ] || [ "$pid" = 1 ] || printf '%.200s\n' "$command"
done
