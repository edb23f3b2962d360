#!/bin/sh
set -eu
mkdir -p /srv
cp -R /tmp/site /srv/site
echo "$RELEASE" >/srv/site/release
echo "installed $RELEASE with the token $TOKEN"
