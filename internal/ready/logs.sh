# shellcheck shell=sh disable=SC2154
# Prints what the host knows about $check.

# show TITLE COMMAND...
show() {
  title=$1
  shift
  text=$("$@" 2>/dev/null | tail -n 20 | cut -c 1-300)
  [ ! "$text" ] || printf '%s:\n%s\n' "$title" "$text"
}

show_log() { show "the end of $1" tail -n 20 "$1"; }

case $check in
  cloud-init-age)
    echo $(($(date +%s) - $(stat -L -c %Y /run/cloud-init/result.json || stat -L -c %Y /run/cloud-init/status.json)))
    exit
    ;;
  cloud-init)
    show_log /var/log/cloud-init-output.log
    [ "$text" ] || show_log /var/log/cloud-init.log
    ;;
  startup-script)
    show_log /var/log/muster-user-data.log
    # shellcheck disable=SC2086
    [ "$text" ] || show "the end of its journal" $journal -n 20
    ;;
esac
[ ! -d /run/systemd/system ] || show "systemd is waiting for" sh -c 'systemctl list-jobs --no-legend | grep -v "^No jobs"'
