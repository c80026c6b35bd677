"""What Lapse is measured against, each with one worker, no logs and no snapshots."""

import json
import os
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .cache import BATCH, HOUR_MS, Cache, http
from .load import Keys, Load
from .process import Server, find, output_of
from .rig import KIB, NoResult, Rig

MOST_CONNECTIONS = 11_000


def resp(*words: object) -> str:
    return f"*{len(words)}\r\n" + "".join(f"${len(str(word))}\r\n{word}\r\n" for word in words)


class Redis(Cache):
    name, program = "Redis", "redis-server"

    def __init__(self, rig: Rig, *options: str) -> None:
        super().__init__(rig)
        self.options = options

    def command(self) -> list[object]:
        return [find(self.program), "--bind", "127.0.0.1", "--port", self.port, "--save", "",
                "--loglevel", "warning", *self.options]

    def ask(self, *words: object) -> str:
        """The first line of the answer."""
        with self.connect() as connection, connection.makefile() as replies:
            connection.sendall(resp(*words).encode())
            return replies.readline().strip()

    def is_ready(self) -> bool:
        return self.ask("DBSIZE").startswith(":")  # an error while it loads

    def size(self) -> int:
        return int(self.ask("DBSIZE")[1:])

    def subscribe(self) -> socket.socket:
        self.ask("CONFIG", "SET", "notify-keyspace-events", "Ex")
        connection = self.connect()
        connection.sendall(resp("SUBSCRIBE", "__keyevent@0__:expired").encode())
        connection.recv(4096)
        return connection

    def _load(self, keys: Keys, request: str, reply: str) -> Load:
        return Load(self, keys, request, reply[:500], exact_bytes=len(reply))

    def get(self, keys: Keys, size: int = 100) -> Load:
        return self._load(keys, resp("GET", keys.pattern), f"${size}\r\n{'v' * size}\r\n")

    def get_many(self, keys: Keys) -> Load:
        return self._load(keys, resp("MGET", *[keys.pattern] * BATCH), resp(*["v" * 100] * BATCH))

    def put_many(self, keys: Keys, sizes: Sequence[int], ttl_ms: int = HOUR_MS) -> Load:
        ttl = ("PX", ttl_ms) if ttl_ms % 1000 else ("EX", ttl_ms // 1000)
        request = "".join(resp("SET", keys.pattern, "v" * size, *ttl) for size in sizes)
        return self._load(keys, request, "+OK\r\n" * len(sizes))


class Valkey(Redis):
    if find("valkey-server"):
        name, program = "Valkey", "valkey-server"


class Memcached(Cache):
    name = "memcached"

    def command(self) -> list[object]:
        return [find("memcached"), "--listen=127.0.0.1", f"--port={self.port}", "--threads=1",
                "--memory-limit=4096", "--max-item-size=2m", f"--conn-limit={MOST_CONNECTIONS}",
                *(["--user=root"] if os.geteuid() == 0 else [])]

    def size(self) -> int:
        with self.connect() as connection, connection.makefile() as replies:
            connection.sendall(b"stats\r\n")
            return next(int(line.split()[2]) for line in replies if " curr_items " in line)

    def put_many(self, keys: Keys, sizes: Sequence[int], ttl_ms: int = HOUR_MS) -> Load:
        request = "".join(f"set {keys.pattern} 0 {ttl_ms // 1000} {size}\r\n{'v' * size}\r\n"
                          for size in sizes)
        return Load(self, keys, request, "STORED", exact_bytes=len("STORED\r\n") * len(sizes))


class Beanstalkd(Server):
    name = "beanstalkd"

    def command(self) -> list[object]:
        return [find("beanstalkd"), "-l", "127.0.0.1", "-p", self.port]


class Gateway(Cache):
    """An HTTP server in front of a cache, which is filled directly."""

    backend: Cache

    def put_many(self, keys: Keys, sizes: Sequence[int], ttl_ms: int = HOUR_MS) -> Load:
        return self.backend.put_many(keys, sizes, ttl_ms)

    def size(self) -> int:
        return self.backend.size()


class Webdis(Gateway):
    name = "Webdis+Redis"

    def __init__(self, rig: Rig) -> None:
        super().__init__(rig, Redis(rig))

    def command(self) -> list[object]:
        settings = self.directory / "webdis.json"
        settings.write_text(json.dumps({
            "redis_host": "127.0.0.1", "redis_port": self.backend.port, "http_host": "127.0.0.1",
            "http_port": self.port, "threads": 1, "pool_size": 1, "daemonize": False,
            "verbosity": 0, "logfile": os.devnull}))
        return [find("webdis"), settings]

    def is_ready(self) -> bool:
        with self.connect() as connection:
            connection.sendall(b"GET /PING HTTP/1.0\r\n\r\n")
            return b" 200 " in connection.recv(4096)

    def get(self, keys: Keys, size: int = 100) -> Load:
        return http(self, keys, "GET", f"/GET/{keys.pattern}.txt", "200", least_body=size)

    def put(self, keys: Keys, size: int = 100) -> Load:
        return http(self, keys, "PUT", f"/SETEX/{keys.pattern}/3600", "200", "v" * size)


class Nginx(Gateway):
    name = "nginx+memcached"

    def __init__(self, rig: Rig, value_size: int = 100) -> None:
        super().__init__(rig, Memcached(rig))
        self.buffer = value_size + 4 * KIB

    @staticmethod
    def module() -> Path | None:
        built_with = output_of(find("nginx"), "-V") if find("nginx") else ""
        paths = (Path(directory, "ngx_http_memc_module.so")
                 for directory in re.findall(r"--modules-path=(\S+)", built_with))
        return next((path for path in paths if path.exists()), None)

    def command(self) -> list[object]:
        temporary = (f"{use}_temp_path {use};"
                     for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (self.directory / "nginx.conf").write_text(f"""
            load_module {self.module()};
            daemon off; master_process off; pid nginx.pid; error_log stderr crit;
            events {{ worker_connections {2 * MOST_CONNECTIONS}; }}
            http {{
                access_log off; keepalive_requests 1000000000; {" ".join(temporary)}
                client_max_body_size 0; client_body_buffer_size {self.buffer};
                upstream cache {{
                    server 127.0.0.1:{self.backend.port};
                    keepalive {MOST_CONNECTIONS}; keepalive_requests 1000000000;
                }}
                server {{
                    listen 127.0.0.1:{self.port} backlog=4096;
                    location / {{
                        set $memc_key $args; set $memc_exptime 3600;
                        memc_buffer_size {self.buffer}; memc_pass cache;
                    }}
                }}
            }}""")
        return [find("nginx"), "-p", self.directory, "-c", "nginx.conf"]

    def get(self, keys: Keys, size: int = 100) -> Load:
        return http(self, keys, "GET", f"/?{keys.pattern}", "200", least_body=size)

    def put(self, keys: Keys, size: int = 100) -> Load:
        return http(self, keys, "PUT", f"/?{keys.pattern}", "201", "v" * size)


class Empty(Cache):
    name = "empty handler"

    def __init__(self, rig: Rig, value_size: int = 100) -> None:
        super().__init__(rig)
        self.value_size = value_size

    def command(self) -> list[object]:
        return [self.rig.program("empty"), self.port, self.value_size]

    def get(self, keys: Keys, size: int = 100) -> Load:
        return http(self, keys, "GET", f"/keys/{keys.pattern}", "200", least_body=size)

    def put(self, keys: Keys, size: int = 100) -> Load:
        return http(self, keys, "PUT", f"/keys/{keys.pattern}?ttl=3600", "204", "v" * size)


def http_peers(rig: Rig, value_size: int = 100) -> list[Cache]:
    """Those that are installed."""
    peers: list[Cache] = [Webdis(rig)] if find("webdis") and find(Redis.program) else []
    return peers + ([Nginx(rig, value_size)] if Nginx.module() and find("memcached") else [])


def valkey(rig: Rig, *options: str) -> list[Valkey]:
    """One, if it or Redis is installed."""
    return [Valkey(rig, *options)] if find(Valkey.program) else []


def missing_packages() -> list[str]:
    present = {"webdis": find("webdis"), "redis-server": find("redis-server"),
               "memcached": find("memcached"), "nginx-light": find("nginx"),
               "libnginx-mod-http-memc": Nginx.module(), "beanstalkd": find("beanstalkd")}
    return [package for package, path in present.items() if not path]


def versions() -> dict[str, str]:
    found = {}
    for name, program, flag in (("Valkey", "valkey-server", "--version"),
                                ("Redis", "redis-server", "--version"),
                                ("memcached", "memcached", "--version"), ("nginx", "nginx", "-v"),
                                ("beanstalkd", "beanstalkd", "-v")):
        if find(program):
            found[name] = re.findall(r"\d+(?:\.\d+)+", output_of(find(program), flag))[0]
    if find("webdis"):
        found["Webdis"] = "version unknown"
        # It takes any argument for a settings file and starts serving, so it cannot be asked.
        with suppress(NoResult, OSError):
            found["Webdis"] = output_of("dpkg-query", "-W", "-f", "${Version}", "webdis")
    return found
