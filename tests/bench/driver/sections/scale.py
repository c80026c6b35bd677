"""Millions of keys."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from time import monotonic
from urllib.parse import quote

from ..cache import BATCH, Cache
from ..lapse import Lapse
from ..load import Keys
from ..peers import Valkey, http_peers, valkey
from ..process import output_of, running
from ..report import NO_RESULT
from ..rig import NoResult, Rig, pinned
from .speed import CORNER, Costs, check_against_peer


def batch(rig: Rig) -> None:
    """Batches

    100 random keys of 100 B a request, among 1M, on 16 connections. Valkey is spoken to in its own
    protocol: MGET, and SET EX pipelined 100 deep.
    """
    stored = Keys(rig.count(1_000_000))
    with Lapse(rig) as lapse, running(valkey(rig)) as peers:
        servers: list[Cache] = [lapse, *peers]
        for server in servers:
            server.fill(stored)
        reads = [lapse.batch("get", stored), *(peer.get_many(stored) for peer in peers)]
        writes = [server.put_many(stored, [100] * BATCH) for server in servers]
        rows: dict[str, Costs] = {}
        for what, loads in ("/batch/get", reads), ("/batch/put", writes):
            costs = rig.interleave(what, {load.server.name: replace(load, connections=16).trial(1)
                                          for load in loads})
            if lapse.stats()["misses"]:
                raise NoResult("a batch missed a key")
            row = rows[what] = {name: cost / BATCH for name, cost in costs.items()}
            rig.report.check_ratio(f"{what}: {Valkey.name} over Lapse",
                                   row.get(Valkey.name, NO_RESULT), row[Lapse.name],
                                   "at least", 1.5, "µs")
    rig.report.figures("µs of CPU a key", rows)


def keys(rig: Rig) -> None:
    """Up to 10M keys

    Each cache is filled once with 100 B values, 100 to a request on 2 connections (the peers'
    backends directly), and then all take turns at GET. This needs about 7 GiB of memory.
    """
    million, most = rig.count(1_000_000), rig.count(10_000_000)
    longest: dict[str, Costs] = {}
    trials = {}
    with ExitStack() as stack:
        for count in million, most:
            for server in stack.enter_context(running([Lapse(rig), *http_peers(rig)])):
                longest.setdefault(f"{count:,} keys", {})[server.name] = \
                    server.fill(Keys(count)).longest_ms
                trials[f"{server.name} with {count:,} keys"] = server.get(Keys(count)).trial(0.6)
        few, small = Keys(rig.count(20_000)), stack.enter_context(Lapse(rig))
        small.fill(few)
        trials["Lapse with few keys"] = small.get(few).trial(0.6)
        costs = rig.interleave("GET", trials)
    rows = {label: {name: costs[f"{name} with {label}"] for name in row}
            for label, row in longest.items()}
    rig.report.figures(f"GET, {CORNER}", rows)
    rig.report.figures("longest request of the fill, ms", longest)
    for label, row in rows.items():
        check_against_peer(rig, f"GET, {label}", row, 2)
    _, more = rows
    rig.report.check_ratio(f"GET, {more} over {few.count:,}", rows[more][Lapse.name],
                           costs["Lapse with few keys"], "at most", 1.15, "µs")
    rig.report.check(f"Longest request while filling to {more}", longest[more][Lapse.name],
                     "at most", 10, "ms")


def _list_rare(lapse: Lapse) -> int:
    found: set[str] = set()
    target = "/keys?prefix=rare:"
    page = lapse.json("GET", target)
    while True:
        found.update(entry["key"] for entry in page["keys"])
        if page["cursor"] is None:
            return len(found)
        page = lapse.json("GET", f"{target}&cursor={quote(page['cursor'], safe='')}")


def _delete_rare(lapse: Lapse) -> int:
    return int(lapse.json("DELETE", "/keys?prefix=rare:")["deleted"])


def walks(rig: Rig) -> None:
    """Walking 5M keys

    One client lists, then deletes, a prefix that 10 keys have. Others send 5,000 GETs a second,
    each timed from when it was due. Two threads share the load's core as well.
    """
    common, rare = Keys(rig.count(5_000_000)), Keys(10, "rare:#")

    def trial(lapse: Lapse) -> list[float]:
        lapse.fill(rare, [100])
        figures = []
        for walk in _list_rare, _delete_rare:
            with lapse.get(common).as_probe().meanwhile() as others:
                started = monotonic()
                if walk(lapse) != rare.count:
                    raise NoResult("a walk did not find every key")
                seconds = monotonic() - started
            figures += [others.p99_ms, seconds]
        return figures

    for threads in 1, 2:
        with Lapse(rig, threads=threads) as lapse:
            lapse.fill(common)
            figures = rig.medians(lambda: trial(lapse))
        for what, (p99, seconds) in ("listing", figures[:2]), ("prefix delete", figures[2:]):
            rig.report.check(f"Others' p99 during a {what}, --threads {threads}", p99, "under", 5,
                             "ms", f"the walk took {seconds:.2f} s")


def core(rig: Rig) -> None:
    """The core alone

    Calls straight into the cache, with 1M keys in Zipf order (exponent 0.99) and no HTTP.
    """
    def millions_a_second(threads: int, write_percent: int) -> float:
        return float(output_of(*pinned(
            rig.both_cpus[:threads], rig.program("core"), threads, rig.count(1_000_000),
            round(rig.seconds(500)), write_percent))) / 1e6

    for what, write_percent in ("Reads", 0), ("One write in ten", 10):
        rates = rig.interleave(what, {f"Lapse on {n}": partial(millions_a_second, n, write_percent)
                                      for n in (1, 2)})
        rig.report.check_ratio(f"{what}: two threads over one", rates["Lapse on 2"],
                               rates["Lapse on 1"], "at least", 1.7, "million a second")
