"""The documentation of the wait action, which Ansible looks for here."""

DOCUMENTATION = r"""
module: wait
short_description: Wait until a host is really ready over SSH
description:
  - Runs C(muster wait) on the controller. It passes once a login works, a command runs, cloud-init and any
    startup script have finished, no package manager holds its lock, and no shutdown is due. The host needs no Python.
  - The address, user, port, key, password and ssh arguments are those that the ssh connection would use.
  - The user and port that worked are set for the rest of the run, as by M(ansible.builtin.set_fact).
  - With C(become) through sudo, it also waits until sudo works.
author: The muster project
options:
  timeout:
    description: How many seconds to wait.
    type: int
    default: 600
  fallback:
    description: Logins to try after the host's own, in order, as C([user@][host][:port]). What is left out stays the same.
    type: list
    elements: str
  keys:
    description: More private keys to offer, such as that of a fallback login.
    type: list
    elements: path
  skip:
    description: Built-in checks to switch off.
    type: list
    elements: str
    choices: [sudo, cloud-init, startup-script, package-lock, shutdown]
  commands:
    description: Commands that must exit 0 on the host.
    type: list
    elements: str
  files:
    description: Paths that must exist on the host.
    type: list
    elements: str
  ports:
    description: TCP ports that the host must listen on.
    type: list
    elements: int
  units:
    description: systemd units that must be active.
    type: list
    elements: str
  strict_boot:
    description: Fail on cloud-init's warnings too, and on its errors however old.
    type: bool
    default: false
  executable:
    description: The muster command on the controller.
    type: path
    default: muster
"""

EXAMPLES = r"""
- name: Wait for a new server, or for one that was hardened already
  muster.hosts.wait:
    fallback: ["root@:22"]

- name: Gather the facts that could not be gathered before
  ansible.builtin.setup:
"""

RETURN = r"""
login:
  description: The login that worked, as C(user@host:port).
  returned: success
  type: str
user:
  description: Its user.
  returned: success
  type: str
port:
  description: Its port.
  returned: success
  type: int
elapsed:
  description: How many seconds the wait took.
  returned: success
  type: float
rc:
  description: muster's exit code. 3 means that the host never became ready.
  returned: when muster ran
  type: int
"""
