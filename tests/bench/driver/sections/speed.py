"""GET and PUT beside the other HTTP caches."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ..cache import Cache, reconnecting
from ..lapse import Lapse
from ..load import Keys, Load, Order
from ..peers import MOST_CONNECTIONS, Empty, Nginx, Webdis, http_peers
from ..process import running
from ..report import NO_RESULT, show_size
from ..rig import KIB, MIB, NoResult, Rig

CORNER = "µs of CPU a request"
Costs = dict[str, float]


@contextmanager
def contestants(rig: Rig, keys: Keys, size: int = 100,
                with_empty: bool = True) -> Iterator[Sequence[Cache]]:
    """Each is filled through its own PUT, so the GETs that follow also prove that PUT stores."""
    with running([Lapse(rig, "--max-connections", MOST_CONNECTIONS), *http_peers(rig, size),
                  *([Empty(rig, size)] if with_empty else [])]) as servers:
        for server in servers:
            try:
                server.put(keys, size).each_key_once().run()
            except NoResult as error:
                rig.report.note(f"{server.name} failed to store its keys ({error}).")
        yield servers


def compare(rig: Rig, what: str, servers: Sequence[Cache], load: Callable[[Cache], Load],
            seconds: float) -> Costs:
    return rig.interleave(what, {server.name: load(server).trial(seconds) for server in servers})


def check_against_peer(rig: Rig, what: str, costs: Costs, times: float) -> None:
    peers = [name for name in (Webdis.name, Nginx.name)
             if not math.isnan(costs.get(name, NO_RESULT))]
    cheapest = min(peers, key=costs.__getitem__, default="a peer")
    rig.report.check_ratio(f"{what}: {cheapest} over Lapse", costs.get(cheapest, NO_RESULT),
                           costs[Lapse.name], "at least", times, "µs")


def get_and_put(rig: Rig, label: str, keys: Keys, size: int, seconds: float,
                with_empty: bool = True) -> dict[str, Costs]:
    with contestants(rig, keys, size, with_empty) as servers:
        get, put = f"GET {label}", f"PUT {label}"
        return {get: compare(rig, get, servers, lambda server: server.get(keys, size), seconds),
                put: compare(rig, put, servers, lambda server: server.put(keys, size), seconds)}


def small(rig: Rig) -> None:
    """Small values

    20,000 keys of 16 B, drawn at random, on 64 connections. Against the cheaper peer, 1.8 times is
    the least that will do and 2 times is the aim.
    """
    rows = get_and_put(rig, "100 B", Keys(rig.count(20_000)), 100, seconds=2)
    for what, costs in rows.items():
        check_against_peer(rig, what, costs, 1.8)
        check_against_peer(rig, what, costs, 2)
        rig.report.check_ratio(f"{what}: Lapse over the empty handler", costs[Lapse.name],
                               costs[Empty.name], "at most", 1.1, "µs")
    rig.report.figures(CORNER, rows)
    rig.report.charted |= rows


def large(rig: Rig) -> None:
    """Large values

    2,000 keys of 16 KiB and 20 of 1 MiB, on 64 connections. nginx's buffers are sized to hold a
    whole value, in both directions.
    """
    rows: dict[str, Costs] = {}
    for size, count, targets in (16 * KIB, 2000, (5, 2)), (MIB, 20, (8, 2)):
        pair = get_and_put(rig, show_size(size), Keys(rig.count(count)), size, seconds=0.6)
        for (what, costs), times in zip(pair.items(), targets):
            check_against_peer(rig, what, costs, times)
        rows |= pair
    rig.report.figures(CORNER, rows)
    rig.report.charted |= rows


def report_small_rows(rig: Rig, rows: dict[str, Costs]) -> None:
    rig.report.figures(CORNER, rows)
    for what, costs in rows.items():
        check_against_peer(rig, what, costs, 2)


def connections(rig: Rig) -> None:
    """Connections

    GET of 100 B. Every connection always has a request in flight.
    """
    keys = Keys(rig.count(20_000))
    rows = {}
    with contestants(rig, keys) as servers:
        what = "a connection for each request"
        rows[what] = compare(rig, what, servers, lambda s: reconnecting(s.get(keys)), 0.4)
        for count in 1, 128, rig.count(1000), rig.count(10_000):
            what = f"{count:,} kept alive"
            rows[what] = compare(rig, what, servers,
                                 lambda s: replace(s.get(keys), connections=count), 0.4)
    report_small_rows(rig, rows)


def patterns(rig: Rig) -> None:
    """Key patterns

    20,000 keys with values of 100 B. A path has 147 bytes and escaped slashes, and only its last
    digits differ.
    """
    count = rig.count(20_000)
    path = "%2F".join(["tenants", "example-" * 12, "catalogue", "products", "thumbnails", "#" * 12])
    rows: dict[str, Costs] = {}
    for label, keys in {"UUIDs": Keys(count, "********-****-4***-8***-************"),
                        "paths": Keys(count, path),
                        "short numbers, Zipf": Keys(count, "#####", Order.ZIPF)}.items():
        rows |= get_and_put(rig, label, keys, 100, seconds=0.4, with_empty=False)
    report_small_rows(rig, rows)
