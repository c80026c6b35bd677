"""Describes a load, and runs it through the program in load.c."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import IntEnum

from .process import Server
from .rig import NoResult

LONGEST_RUN_S = 120


class Order(IntEnum):
    SEQUENTIAL = 0
    UNIFORM = 1
    ZIPF = 2


@dataclass(frozen=True)
class Keys:
    count: int
    pattern: str = "key:############"  # `#` is a digit of the key's number, `*` one of its hash
    order: Order = Order.UNIFORM
    first: int = 0


@dataclass(frozen=True)
class Load:
    server: Server
    keys: Keys
    request: str  # the keys' pattern stands wherever a key goes
    starts: str  # what a good reply starts with; `|` separates alternatives
    exact_bytes: int = 0  # the length of a reply that is not HTTP
    least_body: int = 0  # an HTTP body shorter than this is a miss
    bodiless: bool = False
    connections: int = 64
    streams: int = 0  # on each connection, in HTTP/2; 0 for any other protocol
    reconnect: bool = False  # a connection for each request
    rate: int = 0  # requests a second, or 0 for as many as the server takes
    requests: int = 0  # stops after this many, or 0 to go by time

    def each_key_once(self) -> "Load":
        return replace(self, keys=replace(self.keys, order=Order.SEQUENTIAL),
                       requests=-(-self.keys.count // self.request.count(self.keys.pattern)))

    def as_probe(self) -> "Load":
        """A light, steady load, whose latency shows what other work does to a client."""
        return replace(self, connections=16, rate=5000)

    def run(self, seconds: float = LONGEST_RUN_S) -> "Result":
        with self._started(seconds) as result:
            result.collect()
        return result

    def cost(self, seconds: float = LONGEST_RUN_S) -> float:
        """Microseconds of the server's CPU for each request."""
        return self.run(seconds).cost

    def trial(self, seconds: float) -> Callable[[], float]:
        return lambda: self.cost(self.server.rig.seconds(seconds))

    @contextmanager
    def meanwhile(self) -> Iterator["Result"]:
        """Runs for as long as the `with` does. The result is filled in afterwards."""
        with self._started(LONGEST_RUN_S) as result:
            yield result
            result.collect(stop=True)

    @contextmanager
    def _started(self, seconds: float) -> Iterator["Result"]:
        with tempfile.NamedTemporaryFile(dir=self.server.rig.scratch, buffering=0) as request:
            request.write(self.request.encode())
            options = {
                "address": self.server.address, "tls": int(self.server.tls),
                "request": request.name, "pattern": self.keys.pattern, "first": self.keys.first,
                "keys": self.keys.count, "order": self.keys.order.value,
                "connections": self.connections, "streams": self.streams,
                "milliseconds": round(seconds * 1000),
                "requests": self.requests, "rate": self.rate, "reconnect": int(self.reconnect),
                "starts": self.starts, "exact-bytes": self.exact_bytes,
                "least-body": self.least_body, "bodiless": int(self.bodiless),
            }
            command = [str(self.server.rig.program("load")),
                       *(f"--{name}={value}" for name, value in options.items())]
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                  stderr=subprocess.STDOUT, bufsize=0) as program:
                yield Result(self.server, program)


class Result:
    """Starts the load when it has connected, and holds its figures after `collect`."""

    requests: int
    cost: float
    p99_ms: float
    longest_ms: float

    def __init__(self, server: Server, program: "subprocess.Popen[bytes]") -> None:
        assert program.stdin and program.stdout
        self._server, self._input, self._output = server, program.stdin, program.stdout
        self._read_line()
        self._cpu_before = server.cpu_us()
        self._input.write(b"\n")

    def collect(self, stop: bool = False) -> None:
        if stop:
            self._input.close()
        self.requests, p99_us, longest_us = map(int, self._read_line().split())
        if not self.requests:
            raise NoResult("the load ended before its first request")
        self.cost = (self._server.cpu_us() - self._cpu_before) / self.requests
        self.p99_ms, self.longest_ms = p99_us / 1000, longest_us / 1000

    def _read_line(self) -> str:
        line = self._output.readline().decode(errors="replace").strip()
        if not line or line.startswith("load: "):
            raise NoResult(line.removeprefix("load: ") or "the load program died")
        return line
