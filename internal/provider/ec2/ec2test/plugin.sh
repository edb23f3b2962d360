#!/bin/sh
# Imitates session-manager-plugin: it takes the same arguments, and joins stdin and stdout to the port.
if [ $# != 6 ] || [ "$1" != AWS_SSM_START_SESSION_RESPONSE ] || [ "$3" != StartSession ]; then
	echo "Invalid Operation" >&2
	exit 1
fi
target=${AWS_SSM_START_SESSION_RESPONSE#*\"StreamUrl\":\"wss://127.}
target=127.${target%%/*}
exec busybox nc "${target%:*}" "${target#*:}"
