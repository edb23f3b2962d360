#!/bin/sh
# reboot, poweroff, halt and shutdown in a sandbox, where a signal to process 1 does the work.
scheduled=/run/systemd/shutdown/scheduled
command=${0##*/}
mode=poweroff
when=
[ "$command" = reboot ] && mode=reboot

for argument; do
	case $argument in
	--help) echo "usage: reboot | poweroff | halt | shutdown [-r] [-c] [now | +MINUTES]" && exit ;;
	-c) rm -f "$scheduled" && exit ;;
	-k | -w | --wtmp-only | --show) exit ;;
	-r | --reboot) mode=reboot ;;
	-*) ;;
	*) when=${when:-$argument} ;;
	esac
done

signal=USR2
[ "$mode" = reboot ] && signal=TERM
[ "$command" = shutdown ] || when=now
when=${when:-+1}
[ "$when" = now ] && when=0
minutes=${when#+}
case $minutes in
'' | 0?* | *[!0-9]*) echo "$command: a sandbox takes the time as 'now' or +MINUTES, not '$when'" >&2 && exit 1 ;;
esac

# The file is where systemd announces a shutdown. Taking it away, or replacing it, cancels a later one.
notice="USEC=$(($(date +%s) + minutes * 60))000000
MODE=$mode"
mkdir -p "${scheduled%/*}" && echo "$notice" >"$scheduled" || exit
if [ "$minutes" = 0 ]; then
	kill -s "$signal" 1
	exit
fi
# shellcheck disable=SC2016 # the inner shell expands them
setsid sh -c 'sleep "$1"; [ "$(cat "$2")" = "$3" ] && kill -s "$4" 1' "$command" \
	$((minutes * 60)) "$scheduled" "$notice" "$signal" </dev/null >/dev/null 2>&1 &
