#!/bin/sh
set -eu
echo "Hello from $NAME" >/srv/www/index.html
