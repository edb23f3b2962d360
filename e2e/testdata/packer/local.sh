#!/bin/sh
echo "script: $GREETING" >>results/local
