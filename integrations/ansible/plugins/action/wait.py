"""Waits for a host with `muster wait`, and points the rest of the play at the login that worked."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, cast

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display


class Arguments(TypedDict):
    timeout: int
    fallback: list[str]
    keys: list[str]
    skip: list[str]
    commands: list[str]
    files: list[str]
    ports: list[int]
    units: list[str]
    strict_boot: bool
    executable: str


class Failure(TypedDict, total=False):
    error: str
    hint: str


class Event(TypedDict, total=False):
    kind: str
    check: str
    message: str
    login: str
    elapsed_seconds: float
    failures: list[Failure]


ARGUMENT_SPEC = {
    "timeout": {"type": "int", "default": 600},
    "fallback": {"type": "list", "elements": "str", "default": []},
    "keys": {"type": "list", "elements": "path", "default": []},
    "skip": {"type": "list", "elements": "str", "default": []},
    "commands": {"type": "list", "elements": "str", "default": []},
    "files": {"type": "list", "elements": "str", "default": []},
    "ports": {"type": "list", "elements": "int", "default": []},
    "units": {"type": "list", "elements": "str", "default": []},
    "strict_boot": {"type": "bool", "default": False},
    "executable": {"type": "path", "default": "muster"},
}

# The ssh connection's options, and the inventory variables under which muster reads them.
CONNECTION_VARIABLES = {
    "host": "ansible_host",
    "port": "ansible_port",
    "remote_user": "ansible_user",
    "private_key_file": "ansible_private_key_file",
    "ssh_args": "ansible_ssh_args",
    "ssh_common_args": "ansible_ssh_common_args",
    "ssh_extra_args": "ansible_ssh_extra_args",
}

# These reach muster through its environment, so that they are never on disk or on a command line.
CONNECTION_SECRETS = {
    "password": "MUSTER_PASSWORD",
    "private_key": "MUSTER_PRIVATE_KEY",
    "private_key_passphrase": "MUSTER_PASSPHRASE",
}


@dataclass(frozen=True)
class Login:
    user: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Login:
        user, _, address = text.rpartition("@")
        host, _, port = address.rpartition(":")
        return cls(user, host.strip("[]"), int(port))


def flags(arguments: Arguments) -> list[str]:
    repeated: dict[str, list[str] | list[int]] = {
        "fallback": arguments["fallback"],
        "identity": arguments["keys"],
        "skip": arguments["skip"],
        "check": arguments["commands"],
        "check-file": arguments["files"],
        "check-port": arguments["ports"],
        "check-unit": arguments["units"],
    }
    return [
        f"--timeout={arguments['timeout']}s",
        f"--strict-boot={arguments['strict_boot']}",
        *(f"--{flag}={value}" for flag, values in repeated.items() for value in values),
    ]


def fallback_host(fallback: str) -> str:
    address = fallback.rpartition("@")[2]
    if address.startswith("["):
        return address[1:].partition("]")[0]
    return address if address.count(":") > 1 else address.partition(":")[0]


class ActionModule(ActionBase):
    TRANSFERS_FILES = False

    def run(self, tmp: None = None, task_vars: Mapping[str, object] | None = None) -> dict[str, object]:
        result: dict[str, object] = super().run(tmp, task_vars)
        arguments = cast(Arguments, self.validate_argument_spec(ARGUMENT_SPEC)[1])
        if self._connection.transport.rpartition(".")[2] not in ("ssh", "paramiko", "paramiko_ssh", "libssh"):
            raise AnsibleActionFail(f"muster waits over SSH, and this task's connection is {self._connection.transport}")
        name = str(self._task.delegate_to or (task_vars or {})["inventory_hostname"])
        code, last, stderr = self.wait(name, arguments)
        result.update(changed=False, rc=code)
        if code != 0:
            causes = [
                "\nhint: ".join(filter(None, (failure.get("error"), failure.get("hint"))))
                for failure in last.get("result", Event()).get("failures", [])
            ]
            return {**result, "failed": True, "msg": "\n".join(causes) or stderr or f"muster exited with {code}"}

        ready = last["ready"]
        login = Login.parse(ready["login"])
        winner: dict[str, str | int] = {"user": login.user, "port": login.port}
        if login.host in map(fallback_host, arguments["fallback"]):
            winner["host"] = login.host
        result.update(login=ready["login"], user=login.user, port=login.port, elapsed=ready["elapsed_seconds"])
        if self._task.delegate_to and not self._task.delegate_facts:
            return result
        # Where both spellings are set the older one wins, so set both.
        result["ansible_facts"] = {
            prefix + key: value for key, value in winner.items() for prefix in ("ansible_", "ansible_ssh_")
        }
        # Ansible takes connection variables from no task but set_fact, and goes by this name to tell.
        self._task.action = "ansible.builtin.set_fact"
        return result

    def wait(self, name: str, arguments: Arguments) -> tuple[int, dict[str, Event], str]:
        """Returns muster's exit code, the last event of each kind, and its stderr."""
        environment = dict(os.environ)
        environment.update({var: value for key, var in CONNECTION_SECRETS.items() if (value := self.option(key))})
        command = [arguments["executable"], "wait", "--json", *flags(arguments)]
        become = self._connection.become
        if become and become.name == "sudo":
            command.append("--sudo")
            if password := become.get_option("become_pass"):
                environment["MUSTER_SUDO_PASSWORD"] = str(password)

        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as stderr:
            inventory = Path(folder, "inventory.json")
            # The values are templated already, and must not be again.
            variables = {
                variable: {"__ansible_unsafe": value}
                for key, variable in CONNECTION_VARIABLES.items()
                if (value := self.option(key))
            }
            inventory.write_text(json.dumps({"all": {"hosts": [name]}, "_meta": {"hostvars": {name: variables}}}))
            command.append(f"--inventory={inventory}")
            if self.option("host_key_checking") == "False":
                command.append(f"--known-hosts={Path(folder, 'known_hosts')}")
            try:
                process = subprocess.Popen(
                    command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr
                )
            except OSError as error:
                raise AnsibleActionFail(f"cannot run muster: {error}. Put it on PATH, or set executable.") from error
            last: dict[str, Event] = {}
            with process:
                for line in process.stdout or ():
                    event: Event = json.loads(line)
                    last[event["kind"]] = event
                    self.show(name, event)
            stderr.seek(0)
            return process.returncode, last, stderr.read()

    def option(self, name: str) -> str:
        """Returns an option of the connection as text, or "" if it is not set or this Ansible lacks it."""
        value = self._connection.get_option(name) if self._connection.has_option(name) else None
        return "" if value is None else str(value)

    def show(self, name: str, event: Event) -> None:
        if self._task.no_log:
            return
        # repr keeps the host's words from driving the terminal.
        if event["kind"] == "waiting":
            Display().v(f"waiting for {event['check']}: {event.get('message', '')!r}", host=name)
        elif event["kind"] == "warning":
            Display().warning(f"{name}: {event['message']!r}")
