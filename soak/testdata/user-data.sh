#!/bin/sh
# The boot work, which goes on after sshd lets the user in.
sleep 0.5
: >/var/lib/boot-work-done
