# shellcheck shell=sh
# Imitates Google's guest agent and startup script runner, on each boot. The fake
# has put the instance's metadata in $metadata, a file for each key.
metadata=/run/google/metadata
runner=google-startup-scripts.service

say() {
	journal $runner google_metadata_script_runner "$1"
	echo "google_metadata_script_runner: $1"
}

# An image's host keys are replaced when it boots as another instance.
if ! cmp -s $metadata/id /etc/google_instance_id; then
	new_host_key ed25519
	cp $metadata/id /etc/google_instance_id
fi

add_account() {
	grep -q "^$1:" /etc/passwd || useradd --create-home --no-log-init --password '*' --shell /bin/bash --groups adm "$1"
	echo "$1 ALL=(ALL:ALL) NOPASSWD:ALL" >"/etc/sudoers.d/google_$1"
}

add_metadata_keys() {
	mkdir -p /var/lib/google
	cut -d: -f1 $metadata/ssh-keys | sort -u | grep . >/var/lib/google/google_users || :
	while read -r user; do
		add_account "$user"
		home=$(getent passwd "$user" | cut -d: -f6)
		install -d -m 700 -o "$user" "$home/.ssh"
		sed -n "s/^$user:/# Added by Google\n/p" $metadata/ssh-keys >"$home/.ssh/authorized_keys"
		chown "$user" "$home/.ssh/authorized_keys"
	done </var/lib/google/google_users
}

# run_script KEY: the unit succeeds whatever the script does.
run_script() {
	say "Found $1 in metadata."
	chmod +x "$metadata/$1"
	{
		status=0
		bash -c "$metadata/$1" 2>&1 || status=$?
		echo $status >/run/google/status
	} | while IFS= read -r line; do say "$1: $line"; done
	read -r status </run/google/status
	if [ "$status" = 0 ] || [ -e $metadata/old-runner ]; then
		say "$1 exit status $status"
	else
		say "Script \"$1\" failed with error: exit status $status"
	fi
}

run_scripts() {
	unit $runner activating
	say "Starting startup scripts."
	sleep "$(cat $metadata/delay)"
	last="No startup scripts to run."
	for key in startup-script startup-script-url; do
		if [ -e $metadata/$key.error ]; then
			say "Script \"$key\" failed with error: $(cat $metadata/$key.error)"
		elif [ -e $metadata/$key ]; then
			run_script $key
		else
			continue
		fi
		last="Finished running startup scripts."
	done
	say "$last"
	journal $runner systemd "$runner: Deactivated successfully."
	unit $runner inactive
}

unit $runner queued
if [ -e $metadata/oslogin-user ]; then
	add_account "$(cat $metadata/oslogin-user)"
	start_sshd "AuthorizedKeysFile /run/google/oslogin-keys"
else
	add_metadata_keys
	start_sshd "PermitRootLogin no"
fi
run_scripts &
