#!/bin/bash
echo "$(id -un) in $PWD, with ${BASH_VERSION:+bash}: $PACKER_BUILD_NAME $PACKER_BUILDER_TYPE [$GREETING] [$*]" >>/tmp/out/log
