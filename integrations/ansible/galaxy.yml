namespace: muster
name: hosts
version: 1.0.0
readme: README.md
authors: [The muster project]
description: Wait until a host is really ready over SSH, through whichever login works.
repository: https://github.com/muster/muster
tags: [cloud, linux, ssh]
build_ignore: [__pycache__]
