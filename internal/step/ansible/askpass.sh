#!/bin/sh
# Gives ssh the key's passphrase, and answers no other question.
case $1 in
*[Pp]assphrase*) exec cat "${0%/*}/passphrase" ;;
esac
exit 1
