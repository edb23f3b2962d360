#!/bin/sh
set -eu
/usr/sbin/sshd -t
# On Ubuntu, systemd holds the port.
if systemctl is-active --quiet ssh.socket; then
	systemctl daemon-reload
	systemctl restart ssh.socket
fi
systemctl restart ssh || systemctl restart sshd
