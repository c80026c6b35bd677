"""Lapse under the benchmark."""

import json
import secrets
import socket
import ssl
from collections.abc import Sequence
from http.client import HTTPResponse
from typing import Any, Literal

from .cache import BATCH, HOUR_MS, Cache, http
from .load import Keys, Load
from .process import output_of
from .rig import NoResult, Rig

Interface = Literal["TCP", "TLS", "Unix socket", "token", "--data-dir"]


class Lapse(Cache):
    name = "Lapse"

    def __init__(self, rig: Rig, *options: object, interface: Interface = "TCP",
                 threads: int = 1, max_memory: str | None = "4g") -> None:
        super().__init__(rig)
        self.headers: list[str] = []
        self.options = ["--listen", f"127.0.0.1:{self.port}", "--threads", threads,
                        *(["--max-memory", max_memory] if max_memory else []), *options]
        if threads > 1:
            self.cpus = rig.both_cpus
        if interface == "TLS":
            self.tls = True
            certificate, key = self.directory / "certificate.pem", self.directory / "key.pem"
            output_of("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                      "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=localhost",
                      "-out", certificate, "-keyout", key)
            self.options += ["--tls-cert", certificate, "--tls-key", key]
        elif interface == "Unix socket":
            self.address = str(self.directory / "socket")
            self.options += ["--listen", f"unix:{self.address}"]
        elif interface == "token":
            token, file = secrets.token_hex(16), self.directory / "token"
            file.write_text(token)
            self.headers = [f"Authorization: Bearer {token}"]
            self.options += ["--token-file", file]
        elif interface == "--data-dir":
            self.options += ["--data-dir", self.directory / "data"]

    def command(self) -> list[object]:
        return [self.rig.build / "lapse", *self.options]

    def is_ready(self) -> bool:
        return self.ask("GET", "/readyz")[0] == 200

    def connect(self) -> socket.socket:
        if not self.tls:
            return super().connect()
        trust = ssl.create_default_context(cafile=self.directory / "certificate.pem")
        return trust.wrap_socket(super().connect(), server_hostname="localhost")

    def ask(self, method: str, target: str, body: str | None = None) -> tuple[int, bytes]:
        """One request on a connection of its own."""
        with self.connect() as connection:
            connection.sendall(self.load(Keys(1), method, target, body=body).request.encode())
            with HTTPResponse(connection) as reply:
                reply.begin()
                return reply.status, reply.read()

    def json(self, method: str, target: str) -> Any:
        status, body = self.ask(method, target)
        if status != 200:
            raise NoResult(f"{method} {target} answered {status}")
        return json.loads(body)

    def stats(self) -> Any:
        return self.json("GET", "/stats")

    def size(self) -> int:
        return int(self.stats()["size"])

    def subscribe(self, query: str = "") -> socket.socket:
        connection = self.connect()
        # HTTP/1.0 leaves the stream free of chunk headers.
        connection.sendall(f"GET /events{query} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n".encode())
        heard = b""
        while b"event: ready" not in heard:
            heard += (more := connection.recv(4096))
            if not more:
                raise NoResult(f"/events answered {heard[:40]!r}")
        return connection

    def load(self, keys: Keys, method: str, target: str, statuses: str = "2",
             body: str | None = None, headers: Sequence[str] = (), least_body: int = 0) -> Load:
        """`{key}` in the target stands for a key."""
        return http(self, keys, method, target.replace("{key}", keys.pattern), statuses, body,
                    [*self.headers, *headers], least_body)

    def get(self, keys: Keys, size: int = 100) -> Load:
        return self.load(keys, "GET", "/keys/{key}", "200", least_body=size)

    def put(self, keys: Keys, size: int = 100) -> Load:
        return self.load(keys, "PUT", "/keys/{key}?ttl=3600", body="v" * size)

    def batch(self, verb: str, keys: Keys, least_body: int = 0) -> Load:
        return self.load(keys, "POST", f"/batch/{verb}", "200", least_body=least_body,
                         body=compact({"keys": [keys.pattern] * BATCH}))

    def put_many(self, keys: Keys, sizes: Sequence[int], ttl_ms: int = HOUR_MS) -> Load:
        ttl = ttl_ms / 1000 if ttl_ms % 1000 else ttl_ms // 1000
        return self.put_with(keys, sizes, ttl=ttl)

    def put_with(self, keys: Keys, sizes: Sequence[int], **settings: object) -> Load:
        entries = [dict(key=keys.pattern, value="v" * size, **settings) for size in sizes]
        return self.load(keys, "POST", "/batch/put", "200", compact({"entries": entries}))


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
