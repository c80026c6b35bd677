"""A server that the benchmark starts, watches through /proc, and stops."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from .rig import NoResult, Rig, pinned

AnyServer = TypeVar("AnyServer", bound="Server")


def find(program: str) -> str | None:
    return shutil.which(program, path=os.environ.get("PATH", "") + ":/usr/sbin")


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, timeout=120)
    if done.returncode:
        raise NoResult(done.stdout.strip())
    return done.stdout.strip()


def wait_until(what: str, condition: Callable[[], bool], patience: float = 60) -> None:
    give_up = time.monotonic() + patience
    while not condition():
        if time.monotonic() > give_up:
            raise NoResult(f"waited {patience:g} s for {what}")
        time.sleep(0.005)


class Server:
    """Runs inside a `with`, on the server's core and a free port of 127.0.0.1."""

    name: str

    def __init__(self, rig: Rig, backend: "Server | None" = None) -> None:
        self.rig = rig
        self.backend = backend  # runs as long as this one, and counts towards its CPU time
        self.cpus = [rig.server_cpu]
        self.directory = Path(tempfile.mkdtemp(dir=rig.scratch))
        self.tls = False
        with socket.create_server(("127.0.0.1", 0)) as placeholder:
            self.port: int = placeholder.getsockname()[1]
        self.address = str(self.port)  # as the load program takes it
        self._process: subprocess.Popen[bytes] | None = None

    def command(self) -> list[object]:
        raise NotImplementedError

    def is_ready(self) -> bool:
        """May raise OSError instead of saying no."""
        self.connect().close()
        return True

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def start(self) -> None:
        log = self.directory / "log"
        # A LAPSE_* variable of the caller's would change what is measured.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("LAPSE_")}
        with log.open("wb") as output:
            process = self._process = subprocess.Popen(
                pinned(self.cpus, *self.command()), cwd=self.directory, env=environment,
                stdin=subprocess.DEVNULL, stdout=output, stderr=output)

        def is_up() -> bool:
            if process.poll() is not None:
                raise NoResult(f"{self.name} exited: {log.read_text().strip()[-300:]}")
            try:
                return self.is_ready()
            except OSError:
                return False

        wait_until(f"{self.name} to start", is_up)

    def stop(self, gently: bool = False) -> None:
        if self._process:
            if gently:
                self._process.terminate()
                wait_until(f"{self.name} to stop", lambda: not self._is_running())
            self._process.kill()
            self._process.wait()

    def __enter__(self: AnyServer) -> AnyServer:
        try:
            if self.backend:
                self.backend.__enter__()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        if self.backend:
            self.backend.__exit__()
        shutil.rmtree(self.directory, ignore_errors=True)

    def cpu_us(self) -> float:
        """The time that its threads, and its backend's, have spent on a CPU."""
        threads = self._proc().glob("task/*/schedstat")
        own = sum(int(thread.read_text().split()[0]) for thread in threads) / 1000
        return own + (self.backend.cpu_us() if self.backend else 0)

    def memory(self, field: str = "VmRSS") -> int:
        """In bytes. VmHWM is the peak."""
        status = (self._proc() / "status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024

    def _is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def _proc(self) -> Path:
        if not self._process or not self._is_running():
            raise NoResult(f"{self.name} has exited")
        return Path(f"/proc/{self._process.pid}")


@contextmanager
def running(servers: Sequence[AnyServer]) -> Iterator[list[AnyServer]]:
    with ExitStack() as stack:
        for server in servers:
            stack.enter_context(server)
        yield list(servers)
