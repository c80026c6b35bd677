"""What --data-dir costs."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from ..cache import Cache
from ..lapse import Lapse
from ..load import Keys, Load
from ..peers import Valkey, valkey
from ..process import running, wait_until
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
    # The peer forks a rewrite of its file when it starts, which would take half of this one's core.
    time.sleep(server.rig.seconds(3))
    server.stop(gently=True)
    started = time.monotonic()
    server.start()
    seconds = time.monotonic() - started
    if server.size() != expected:
        raise NoResult(f"it came back with {server.size():,} keys of {expected:,}")
    return seconds


def settle(rig: Rig) -> None:
    """A virtual machine may stand still for milliseconds while it hands freed memory back."""
    time.sleep(rig.seconds(6))


def flood(lapse: Lapse) -> Load:
    return replace(lapse.put(Keys(100, "churn:##"), 32 * KIB), connections=4, rate=2500)


def is_compacting(lapse: Lapse) -> bool:
    return bool(lapse.stats()["journal"]["compacting"])


def wait_for_calm(lapse: Lapse) -> None:
    wait_until("a compaction to end", lambda: not is_compacting(lapse))
    settle(lapse.rig)


def compaction_p99_ms(lapse: Lapse, probe: Load, flooded: bool) -> float:
    """From its start until the last of the old segments has been freed."""
    def compactions() -> int:
        return int(lapse.stats()["journal"]["compactions"])

    wait_for_calm(lapse)
    with ExitStack() as flooding:
        flooding.enter_context(flood(lapse).meanwhile())
        wait_until("a compaction to begin", partial(is_compacting, lapse))
        before = compactions()
        if not flooded:
            flooding.close()
        with probe.meanwhile() as result:
            wait_until("a compaction to end", lambda: compactions() > before)
    return result.p99_ms


def flood_p99_ms(lapse: Lapse, probe: Load) -> float:
    """Until the flood brings on a compaction."""
    wait_for_calm(lapse)
    with flood(lapse).meanwhile(), probe.meanwhile() as result:
        wait_until("a compaction to begin", partial(is_compacting, lapse))
    return result.p99_ms


def check_p99(rig: Rig, when: str, trial: Callable[[], float]) -> None:
    p99, = rig.medians(lambda: [trial()])
    rig.report.check(f"PUT p99 {when}", p99, "under", 5, "ms")


def journal(rig: Rig) -> None:
    """The journal

    Restarts and compactions are on 1M entries of 100 B; the peer has `appendonly yes`. A
    compaction is brought on by a flood of overwrites, 80 MB a second. Then the flood stops, and
    5,000 small PUTs a second are timed until the old files have been freed. The last three rows
    keep the flood going, which makes a compaction hurry.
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
        settle(rig)
        probe = lapse.put(keys).as_probe()
        check_p99(rig, "with no compaction", lambda: probe.run(rig.seconds(1)).p99_ms)
        check_p99(rig, "during a compaction", partial(compaction_p99_ms, lapse, probe, False))
        check_p99(rig, "in the flood, with no compaction", partial(flood_p99_ms, lapse, probe))
        check_p99(rig, "in the flood, during a compaction",
                  partial(compaction_p99_ms, lapse, probe, True))
        check_p99(rig, "in the flood, during a compaction, at 1,000 a second",
                  partial(compaction_p99_ms, lapse, replace(probe, rate=1000), True))
