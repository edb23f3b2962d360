#!/bin/sh
# Imitates cloud-init on EC2. What it was told lies in $seed: its settings, a file or folder for each
# stage's commands, and the keys. All but boothooks and bootcmd happens on an instance's first boot only.
seed=/usr/local/lib/ec2test
# shellcheck source=/dev/null
. /usr/local/lib/testhost/verbs.sh
# shellcheck source=/dev/null
. $seed/settings
log=/var/log/cloud-init-output.log
done_mark=/var/lib/cloud/instances/${INSTANCE_ID:?}/configured

# make_user NAME [SHELL [SUDO_RULE]]
make_user() {
	grep -q "^$1:" /etc/passwd || useradd --create-home --no-log-init --password '*' --shell "${2:-/bin/sh}" "$1"
	[ -z "${3-}" ] || echo "$1 $3" >>/etc/sudoers.d/90-cloud-init-users
}

# add_keys NAME [OPTIONS]: the keys are on stdin.
add_keys() (
	eval "home=~$1"
	umask 077
	mkdir -p "${home:?}/.ssh"
	while read -r key; do
		[ -z "$key" ] || printf '%s\n' "${2:+$2 }$key"
	done >>"$home/.ssh/authorized_keys"
	chown -R "$1:" "$home/.ssh"
)

print_host_keys() {
	echo "-----BEGIN SSH HOST KEY KEYS-----"
	cat /etc/ssh/ssh_host_*_key.pub
	echo "-----END SSH HOST KEY KEYS-----"
}

configure() {
	# shellcheck source=/dev/null
	. $seed/configure
}

if [ "${CLOUD_INIT:?}" = no ]; then
	[ -e "$done_mark" ] || configure
	mkdir -p "${done_mark%/*}" && : >"$done_mark"
	run_sshd
	print_host_keys
	exit
fi

export INSTANCE_ID
for hook in "$seed/$INSTANCE_ID"/boothooks/*; do
	[ ! -e "$hook" ] || "$hook" >>$log 2>&1
done
cloud_init_begin init
failed=
if [ -e "$done_mark" ]; then
	run_sshd
else
	if [ "${LATE_USER:?}" != 0 ]; then
		run_sshd
		sleep "$LATE_USER"
	fi
	configure
	mkdir -p "${done_mark%/*}" && : >"$done_mark"
	restart_sshd
	for script in "$seed/$INSTANCE_ID"/scripts/*; do
		[ ! -e "$script" ] || "$script" >>$log 2>&1 || failed="$failed${failed:+,}${script##*/}"
	done
	print_host_keys
fi
cloud_init_end "${failed:+"('scripts-user', RuntimeError('Runparts: failures ($failed)'))"}"
