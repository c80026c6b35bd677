"""Every route through every interface."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import get_args

from ..cache import BATCH, reconnecting
from ..lapse import Interface, Lapse
from ..load import Keys, Load
from ..process import running
from ..rig import KIB, MIB, Rig

SECONDS = 0.1
Trial = Callable[[], float]


def removal(load: Load) -> Trial:
    """Stores the keys again before each run, so that every request has something to remove."""
    def trial() -> float:
        assert isinstance(load.server, Lapse)
        load.server.fill(load.keys)
        return load.each_key_once().cost()
    return trial


def trials(rig: Rig, lapse: Lapse) -> dict[str, Trial]:
    small, medium, large = Keys(rig.count(20_000)), Keys(200, "medium:###"), Keys(20, "large:##")
    absent, counters = Keys(10**12, "absent:############"), Keys(1000, "counter:###")
    doomed = Keys(rig.count(6000), "doomed:####")
    lapse.fill(small)
    lapse.fill(medium, [16 * KIB])
    lapse.fill(large, [MIB])
    on, value = partial(lapse.load, small), "v" * 100

    key_routes = {
        "GET 100 B": lapse.get(small),
        "GET 16 KiB": lapse.get(medium, 16 * KIB),
        "GET 1 MiB": replace(lapse.get(large, MIB), connections=8),
        "GET, a new connection each": reconnecting(replace(lapse.get(small), connections=8)),
        "GET, a miss": lapse.load(absent, "GET", "/keys/{key}", "404"),
        "GET If-None-Match": on("GET", "/keys/{key}", "304", headers=["If-None-Match: *"]),
        "GET ?peek": on("GET", "/keys/{key}?peek=true", least_body=100),
        "HEAD": on("HEAD", "/keys/{key}"),
        "PUT 100 B": lapse.put(small),
        "PUT 16 KiB": lapse.put(medium, 16 * KIB),
        "PUT 1 MiB": replace(lapse.put(large, MIB), connections=8),
        "PUT If-Match": on("PUT", "/keys/{key}?ttl=1h", body=value, headers=["If-Match: *"]),
        "PUT ?ttl=keep": on("PUT", "/keys/{key}?ttl=keep", body=value),
        "PATCH": on("PATCH", "/keys/{key}?ttl=1h"),
        "POST ?incr": lapse.load(counters, "POST", "/keys/{key}?incr=1&ttl=1h", body=""),
        "POST ?lease, granted": lapse.load(absent, "POST", "/keys/{key}?lease=50ms", "404", ""),
        f"/batch/get of {BATCH}": lapse.batch("get", small, least_body=BATCH * 100),
        f"/batch/put of {BATCH}": lapse.put_many(small, [100] * BATCH),
        f"GET /keys, a page of {BATCH}": on("GET", f"/keys?limit={BATCH}"),
        "DELETE /keys?prefix, a whole walk":
            replace(on("DELETE", "/keys?prefix=none"), connections=1),
    }
    removals = {
        "DELETE": lapse.load(doomed, "DELETE", "/keys/{key}"),
        "DELETE ?return=value": lapse.load(doomed, "DELETE", "/keys/{key}?return=value"),
        f"/batch/delete of {BATCH}": lapse.batch("delete", doomed),
    }
    other_routes = {route: on(*route.split()) for route in (
        "HEAD /events", "GET /stats", "GET /metrics", "GET /monitors", "POST /monitors/ttl/run",
        "GET /healthz", "GET /readyz", "GET /openapi.yaml", "GET /")}
    return {**{route: load.trial(SECONDS) for route, load in key_routes.items()},
            **{route: removal(load) for route, load in removals.items()},
            **{route: load.trial(SECONDS / 2) for route, load in other_routes.items()}}


def routes(rig: Rig) -> None:
    """Every route through every interface

    Lapse alone, in three runs of a tenth of a second: these show where the time goes, and have no
    targets. TLS uses a P-256 certificate. The last two columns are over TCP.
    """
    interfaces: tuple[Interface, ...] = get_args(Interface)
    with running([Lapse(rig, interface=interface) for interface in interfaces]) as servers:
        columns = {f"Lapse, {interface}": trials(rig, server)
                   for interface, server in zip(interfaces, servers)}
        rows = {}
        for route in columns["Lapse, TCP"]:
            costs = rig.interleave(route, {name: column[route] for name, column in columns.items()},
                                   rounds=3)
            rows[route] = dict(zip(map(str, interfaces), costs.values()))
    rig.report.figures("µs of CPU a request", rows)
