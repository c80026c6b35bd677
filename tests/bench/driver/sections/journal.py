"""What --data-dir costs."""

import time
from dataclasses import replace
from functools import partial

from ..cache import Cache
from ..lapse import Lapse
from ..load import Keys
from ..peers import Valkey, valkey
from ..process import running
from ..report import NO_RESULT
from ..rig import KIB, NoResult, Rig


def put_cost(rig: Rig) -> None:
    keys = Keys(rig.count(20_000))
    with Lapse(rig) as plain, Lapse(rig, interface="--data-dir") as durable:
        costs = rig.interleave("PUT", {"Lapse": plain.put(keys).trial(1.5),
                                       "Lapse, --data-dir": durable.put(keys).trial(1.5)})
    rig.report.check_ratio("PUT 100 B: with --data-dir over without", costs["Lapse, --data-dir"],
                           costs["Lapse"], "at most", 1.3, "µs")


def restart_seconds(server: Cache, expected: int) -> float:
    server.stop(gently=True)
    started = time.monotonic()
    server.start()
    seconds = time.monotonic() - started
    if server.size() != expected:
        raise NoResult(f"it came back with {server.size():,} keys of {expected:,}")
    return seconds


def compaction_p99_ms(lapse: Lapse, keys: Keys) -> float:
    """The worst half second until a compaction ends, since nothing says when one begins."""
    before, give_up = lapse.stats()["journal"]["compactions"], time.monotonic() + 60
    worst = 0.0
    with replace(lapse.put(Keys(100, "churn:##"), 32 * KIB), connections=4, rate=2500).meanwhile():
        while lapse.stats()["journal"]["compactions"] == before or not worst:
            if time.monotonic() > give_up:
                raise NoResult("no compaction ended within a minute")
            worst = max(worst, lapse.put(keys).as_probe().run(0.5).p99_ms)
    return worst


def journal(rig: Rig) -> None:
    """The journal

    Restarts and compactions are on 1M entries of 100 B; the peer has `appendonly yes`. To bring
    on compactions, 80 MB a second is overwritten beside 5,000 small PUTs a second, which are timed.
    """
    put_cost(rig)
    keys = Keys(rig.count(1_000_000))
    with Lapse(rig, interface="--data-dir") as lapse:
        with running(valkey(rig, "--appendonly", "yes")) as peers:
            servers: list[Cache] = [lapse, *peers]
            for server in servers:
                server.fill(keys)
            seconds = rig.interleave("Restart", {
                server.name: partial(restart_seconds, server, keys.count) for server in servers})
        rig.report.check_ratio(f"Restart until ready: Lapse over {Valkey.name}",
                               seconds[Lapse.name], seconds.get(Valkey.name, NO_RESULT),
                               "at most", 0.5, "s")
        p99, = rig.medians(lambda: [compaction_p99_ms(lapse, keys)])
        rig.report.check("PUT p99 in a compaction's worst half second", p99, "under", 5, "ms")
