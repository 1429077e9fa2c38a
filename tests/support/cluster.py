"""A real Dask scheduler with workers, and torchrun, all on loopback."""

import os
import subprocess
import sys
from contextlib import contextmanager

from support.minio import free_address
from support.waiting import wait_until

ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    """Each worker has a folder of its own."""

    def __init__(self, folder, variables):
        from distributed import Client

        self.folder, self.variables = folder, variables
        self.processes, self.workers = [], {}
        self.address = f"tcp://{free_address()}"
        self.scheduler = self._start("scheduler", "--port", self.address.rpartition(":")[2])
        self.client = Client(self.address, set_as_default=False, timeout=120)

    def _start(self, *arguments, **variables):
        home = self.folder / f"{arguments[0]}-{len(self.processes)}"
        home.mkdir()
        folders = {"TMPDIR": str(home), "DATASTACK_STORAGE": str(home / "cache")}
        with (home / "log").open("wb") as log:
            command = [sys.executable, "-m", "dask", *arguments, *ON_LOOPBACK]
            variables = os.environ | self.variables | folders | variables
            self.processes.append(subprocess.Popen(command, cwd=home, env=variables, stdout=log, stderr=log))
        return self.processes[-1]

    def add_worker(self, address=None, **variables):
        address = address or f"tcp://{free_address()}"
        options = ["--no-nanny", "--nthreads", "1", "--worker-port", address.rpartition(":")[2]]
        self.workers[address] = self._start("worker", self.address, *options, **variables)
        return address

    def kill(self, address):
        self.workers.pop(address).kill()
        wait_until(lambda: address not in self.client.nthreads())

    def scale(self, count):
        self.workers = {address: process for address, process in self.workers.items() if process.poll() is None}
        while len(self.workers) != count:
            self.add_worker() if len(self.workers) < count else self.kill(next(iter(self.workers)))
        wait_until(lambda: self.client.nthreads().keys() == self.workers.keys())

    def close(self):
        self.client.close()
        for process in self.processes:
            process.kill()
            process.wait()


@contextmanager
def torchrun(*arguments, processes=2, **options):
    port = free_address().rpartition(":")[2]
    where = ["--master-addr", "127.0.0.1", "--local-addr", "127.0.0.1", "--master-port", port]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(processes), *where]
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *map(str, arguments)], env=variables, **pipes | options) as process:
        try:
            yield process
        finally:
            process.terminate()
