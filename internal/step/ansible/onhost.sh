#!/bin/sh
# onhost.sh FOLDER WORKING-FOLDER COMMAND...: runs a playbook that was uploaded to FOLDER, and leaves only its report.
folder=$1
trap 'rm -rf "$folder/play" "$folder/vars.json" "$folder/inventory.json"' EXIT
trap 'exit 143' HUP INT TERM
cd "$2" || exit
shift 2
PATH=$PATH:/usr/local/bin:$HOME/.local/bin
if ! command -v "$1" >/dev/null; then
	echo "$1 is not installed on this host; install Ansible in an earlier step" >&2
	exit 127
fi
case ${LC_ALL:-${LC_CTYPE:-$LANG}} in
*[Uu][Tt][Ff]*) ;;
*) export LC_ALL=C.UTF-8 ;;
esac
PYTHONUNBUFFERED=1 MUSTER_ANSIBLE_REPORT=$folder/report.json "$@"
