"""Hosts on a private network: Linux network namespaces around a bridge, with no route to anything else."""

import os
import secrets
import subprocess


class Hosts:
    def __init__(self, folder, names):
        self.folder, self.prefix, self.processes = folder, f"mlgym-{secrets.token_hex(3)}-", []
        self.addresses = {name: f"10.77.0.{number}" for number, name in enumerate(names, 1)}
        self.made = []

    def __enter__(self):
        try:
            self._add("switch")
            self._ip("switch", "link add bridge0 up type bridge")
            for name, address in self.addresses.items():
                self._add(name)
                self._ip("switch", f"link add {name} up master bridge0 type veth peer eth0 netns {self.prefix}{name}")
                self._ip(name, f"address add {address}/24 dev eth0")
                self._ip(name, "link set eth0 up")
                (self.folder / name).mkdir()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
        for name in self.made:
            subprocess.run(["ip", "netns", "delete", self.prefix + name], check=True)

    def _add(self, name):
        subprocess.run(["ip", "netns", "add", self.prefix + name], check=True)
        self.made.append(name)
        self._ip(name, "link set lo up")

    def _ip(self, name, command):
        subprocess.run(["ip", "-n", self.prefix + name, *command.split()], check=True)

    def start(self, name, *command, hidden=(), **variables):
        """The process sees empty folders in place of the `hidden` ones, and of the other hosts'."""
        home = self.folder / name
        others = [self.folder / other for other in self.addresses if other != name]
        hide = "".join(f"mount -t tmpfs none '{folder}' && " for folder in [*others, *hidden])
        inside = ["ip", "netns", "exec", self.prefix + name, "sh", "-c", f'{hide}exec "$@"', "sh", *map(str, command)]
        variables = os.environ | {"TMPDIR": str(home), "DATASTACK_STORAGE": str(home / "cache")} | variables
        with (home / "log").open("ab") as log:
            self.processes.append(subprocess.Popen(inside, cwd=home, env=variables, stdout=log, stderr=log))
        return self.processes[-1]

    def log(self, name):
        return (self.folder / name / "log").read_text()

    def cut(self, name):
        """Its packets vanish, and neither side is told."""
        self._ip("switch", f"link set {name} nomaster")

    def mend(self, name):
        self._ip("switch", f"link set {name} master bridge0")
