#!/bin/sh
# Makes a user who has sudo, and whom root's keys let in.
set -eu
id deploy >/dev/null 2>&1 || useradd --create-home --shell /bin/bash --password '*' deploy
install -d -m 700 -o deploy -g deploy ~deploy/.ssh
install -m 600 -o deploy -g deploy ~root/.ssh/authorized_keys ~deploy/.ssh/authorized_keys
echo 'deploy ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/deploy
chmod 440 /etc/sudoers.d/deploy
