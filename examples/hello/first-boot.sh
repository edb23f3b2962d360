#!/bin/sh
# Stands for the slow work of a first boot: SSH answers well before the folder is there.
set -eu
sleep 0.3
mkdir -p /srv/www
