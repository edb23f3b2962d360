#!/bin/sh
# Runs at each boot, long after sshd has begun to answer.
set -e
if ! command -v ansible-playbook >/dev/null; then
  apt-get update
  apt-get install -y ansible-core
fi
mkdir -p /opt/shop
echo 2.1 >/opt/shop/release
