"""What --data-dir costs."""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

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


def wait_until(condition: Callable[[], bool], what: str) -> None:
    give_up = time.monotonic() + 60
    while not condition():
        if time.monotonic() > give_up:
            raise NoResult(f"no compaction {what} within a minute")
        time.sleep(0.005)


def compaction_p99_ms(lapse: Lapse, data: Path, keys: Keys, flooded: bool) -> float:
    """Small PUTs are timed for as long as a snapshot is being written and put in place."""
    def compactions() -> int:
        return int(lapse.stats()["journal"]["compactions"])

    draft = data / "lapse.draft"
    flood = replace(lapse.put(Keys(100, "churn:##"), 32 * KIB), connections=4, rate=2500)
    wait_until(lambda: not draft.exists(), "ended")
    settle(lapse.rig)
    with ExitStack() as flooding:
        flooding.enter_context(flood.meanwhile())
        wait_until(draft.exists, "began")
        before = compactions()
        if not flooded:
            flooding.close()
        with lapse.put(keys).as_probe().meanwhile() as probe:
            wait_until(lambda: compactions() > before, "ended")
    return probe.p99_ms


def check_compaction(lapse: Lapse, data: Path, keys: Keys, how: str, flooded: bool = False) -> None:
    p99, = lapse.rig.medians(lambda: [compaction_p99_ms(lapse, data, keys, flooded)])
    lapse.rig.report.check(f"PUT p99 during a compaction{how}", p99, "under", 5, "ms")


def journal(rig: Rig) -> None:
    """The journal

    Restarts and compactions are on 1M entries of 100 B; the peer has `appendonly yes`. A
    compaction is brought on by overwriting 80 MB a second, and 5,000 small PUTs a second are timed
    from its start to its end: once with that flood stopped, and once with it going on. A run on
    tmpfs shows how much of the delay is the disk's.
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
        p99, = rig.medians(lambda: [lapse.put(keys).as_probe().run(rig.seconds(1)).p99_ms])
        rig.report.check("PUT p99 with no compaction", p99, "under", 5, "ms")
        check_compaction(lapse, lapse.directory / "data", keys, "")
        check_compaction(lapse, lapse.directory / "data", keys, ", in the flood", flooded=True)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as data, \
            Lapse(rig, "--data-dir", data) as lapse:
        lapse.fill(keys)
        check_compaction(lapse, Path(data), keys, ", on tmpfs")
