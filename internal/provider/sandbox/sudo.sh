#!/bin/sh
# sudo for a sandbox that cannot run the real one. Its callers are root already.
fail() {
	echo "sudo: $*" >&2
	exit 1
}
user=root shell='' login='' query=''

while [ $# -gt 0 ]; do
	option=$1
	case $option in
	--) shift && break ;;
	-?*) shift ;;
	*) break ;;
	esac
	case $option in
	--user=*) user=${option#*=} ;;
	--chdir=*) cd "${option#*=}" || exit ;;
	--user | --chdir | --group | --prompt)
		[ $# -gt 0 ] || fail "$option needs a value"
		value=$1 && shift
		set -- "$option=$value" "$@"
		;;
	--shell) shell=1 ;;
	--login) login=1 ;;
	--validate | --list | --version | --reset-timestamp | --remove-timestamp) query=1 ;;
	--*) ;;
	*)
		# Take the first letter, and put back what follows it.
		rest=${option#-?}
		letter=${option%"$rest"}
		case $letter in
		-[uDgpCT])
			[ -z "$rest" ] || set -- "$rest" "$@"
			[ $# -gt 0 ] || fail "$letter needs a value"
			case $letter in
			-u) user=$1 ;;
			-D) cd "$1" || exit ;;
			esac
			shift
			continue
			;;
		-s) shell=1 ;;
		-i) login=1 ;;
		-l) echo '(ALL) NOPASSWD: ALL' && exit ;;
		-[vVkK]) query=1 ;;
		-[ABEHnNPS]) ;;
		*) fail "$letter is not supported in a sandbox" ;;
		esac
		[ -z "$rest" ] || set -- "-$rest" "$@"
		;;
	esac
done

[ "$(id -u)" = 0 ] || fail "only root may use sudo in this sandbox"
if [ $# = 0 ] && [ -z "$shell$login" ]; then
	[ -n "$query" ] || fail "no command given"
	exit 0
fi
if [ -n "$shell$login" ]; then
	# shellcheck disable=SC2016 # the inner shell expands it
	[ $# = 0 ] || set -- -c 'exec env "$@"' sudo "$@"
	set -- "${SHELL:-/bin/sh}" ${login:+-l} "$@"
	[ -z "$login" ] || cd || exit
fi
export SUDO_USER=root SUDO_UID=0 SUDO_GID=0
case $user in
root | '#0') exec env -- "$@" ;;
esac
grep -q allow /proc/self/setgroups || fail "cannot run as $user: this sandbox has no other user than root"
exec runuser -u "$user" -- env -- "$@"
