# shellcheck shell=sh disable=SC2154
# Seals a machine for imaging. The caller sets keys (the base64 of each, a line each), provider,
# login and folders (the prefix of muster's folders). What could not be removed goes to stderr,
# and a warning to stdout.

left=
leave() { left="$left $1"; }

remove() {
  rm -rf "$@" 2>/dev/null
  for path; do
    if [ -e "$path" ] || [ -h "$path" ]; then leave "$path"; fi
  done
}

# without FILE GREP_ARGUMENTS... drops the matching lines, and keeps the file's owner and mode.
without() {
  file=$1
  shift
  grep -qs "$@" "$file" || return 0
  kept=$(grep -v "$@" "$file")
  { [ ! "$kept" ] || printf '%s\n' "$kept"; } >"$file"
  if grep -qs "$@" "$file"; then leave "$file"; fi
} 2>/dev/null

homes=$({ cut -d: -f6 /etc/passwd; getent passwd "$login" | cut -d: -f6; printf '%s\n' /home/* /etc/skel; } 2>/dev/null | sort -u)

IFS='
'
for place in /var/tmp /tmp $homes; do remove "$place/$folders"*; done

for product in chef cinc; do
  remove "/etc/$product/client.pem" "/etc/$product/validation.pem" "/etc/$product/first-boot.json" \
    "/etc/$product/encrypted_data_bag_secret" "/etc/$product/chef_guid" "/var/$product/cache/chef_guid"
  without "/etc/$product/client.rb" -E '^[[:space:]]*(node_name|encrypted_data_bag_secret)[[:space:](]'
done

# Not "cloud-init clean", which also deletes the boot scripts that a step has installed.
remove /var/lib/cloud/instance /var/lib/cloud/instances /var/lib/cloud/data /var/lib/cloud/sem \
  /var/log/cloud-init.log /var/log/cloud-init-output.log /var/log/muster-user-data.log

# An empty machine id is made anew at boot, unless D-Bus still has the old one.
[ ! -s /etc/machine-id ] || true >/etc/machine-id
[ ! -s /etc/machine-id ] || leave /etc/machine-id
if [ -f /var/lib/dbus/machine-id ] && [ ! -h /var/lib/dbus/machine-id ]; then
  ln -sf /etc/machine-id /var/lib/dbus/machine-id || leave /var/lib/dbus/machine-id
fi
remove /var/lib/systemd/random-seed /var/lib/systemd/credential.secret /var/lib/dhcp/*.leases /var/lib/dhclient/*.lease*

makes_host_keys() {
  { command -v cloud-init >/dev/null || [ -x /usr/local/bin/cloud-init ]; } && [ ! -e /etc/cloud/cloud-init.disabled ] && return
  [ "$provider" = gce ] && [ -e /usr/bin/google_guest_agent ] && return
  for path in /usr/lib/systemd/system/sshd-keygen* /usr/lib/systemd/system/sshdgenkeys.service /usr/sbin/sshd-gen-keys-start /etc/runlevels/*/sshd; do
    [ -e "$path" ] && return
  done
}
set -- /etc/ssh/ssh_host_*
if [ ! -e "$1" ]; then
  :
elif [ "$provider" = sandbox ] || makes_host_keys; then
  remove "$@"
else
  echo "the host keys stay in the image, because nothing in it would make new ones: all its machines will share them"
fi

if [ "$provider" = gce ]; then
  # The guest agent takes keys away from every user on this list that the new machine's metadata does not name.
  remove /var/lib/google/google_users /etc/google_instance_id
  gpasswd -d "$login" google-sudoers >/dev/null 2>&1
fi

# Last, since nobody can log in again after this.
if [ "$keys" ]; then
  set -- /etc/ssh /etc/dropbear
  for home in $homes; do set -- "$@" "$home/.ssh/"; done
  # shellcheck disable=SC2044 # IFS is a newline.
  for path in $(find "$@" -type f -o -type l 2>/dev/null); do
    [ ! -f "$path" ] || without "$path" -F -e "$keys"
  done
fi

sync
[ ! "$left" ] || { echo "these could not be cleared:$left" >&2; exit 1; }
