- hosts: default
  tasks: []
