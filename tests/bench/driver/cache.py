"""What the sections ask of any cache, whatever its protocol."""

from collections.abc import Sequence
from dataclasses import replace

from .load import Keys, Load, Result
from .process import Server
from .rig import NoResult

HOUR_MS = 3_600_000
BATCH = 100


class Cache(Server):
    def get(self, keys: Keys, size: int = 100) -> Load:
        raise NotImplementedError

    def put(self, keys: Keys, size: int = 100) -> Load:
        raise NotImplementedError

    def put_many(self, keys: Keys, sizes: Sequence[int], ttl_ms: int = HOUR_MS) -> Load:
        """Each request stores one value of each size, by the quickest way there is."""
        raise NotImplementedError

    def size(self) -> int:
        raise NotImplementedError

    def fill(self, keys: Keys, sizes: Sequence[int] = (100,) * BATCH) -> Result:
        """Adds keys that are not there yet, and makes sure that it holds them all."""
        expected = self.size() + keys.count
        result = replace(self.put_many(keys, sizes).each_key_once(), connections=2).run()
        if self.size() != expected:
            raise NoResult(f"{self.name} holds {self.size():,} keys of {expected:,}")
        return result


def http(server: Server, keys: Keys, method: str, target: str, statuses: str = "2",
         body: str | None = None, headers: Sequence[str] = (), least_body: int = 0) -> Load:
    """`statuses` is a list such as "200 404", and "2" stands for any 2xx."""
    lines = [f"{method} {target} HTTP/1.1", "Host: 127.0.0.1", *headers]
    if body is not None:
        lines.append(f"Content-Length: {len(body)}")
    return Load(server, keys, "\r\n".join([*lines, "", body or ""]),
                "|".join(f"HTTP/1.1 {status}" for status in statuses.split()),
                least_body=least_body, bodiless=method == "HEAD" or statuses == "304")


def reconnecting(load: Load) -> Load:
    """The same HTTP load, with a connection for each request."""
    request = load.request.replace("\r\n", "\r\nConnection: close\r\n", 1)
    return replace(load, request=request, reconnect=True)
