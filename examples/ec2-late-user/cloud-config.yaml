#cloud-config
runcmd:
  - echo web >/etc/role
