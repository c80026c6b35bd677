"""What Lapse holds in memory, when full, when abused, and when idle."""

import time
from contextlib import ExitStack
from dataclasses import replace

from ..cache import BATCH, Cache
from ..lapse import Lapse, compact
from ..load import Keys
from ..peers import Memcached, Valkey, valkey
from ..process import find
from ..report import NO_RESULT
from ..rig import MIB, NoResult, Rig


def entries(rig: Rig) -> None:
    """Memory for each entry

    The growth of RSS for 1M entries with a TTL, less their 16 B keys and their values. One run.
    """
    keys = Keys(rig.count(1_000_000))
    mixed = [20 + (index * 37 % BATCH) * 480 // (BATCH - 1) for index in range(BATCH)]
    rows: dict[str, dict[str, float]] = {}
    for label, sizes in ("32 B", [32] * BATCH), ("100 B", [100] * BATCH), ("20 to 500 B", mixed):
        row = rows[label] = {}
        servers: list[Cache] = [Lapse(rig), *valkey(rig)]
        for server in servers + ([Memcached(rig)] if find("memcached") else []):
            with server:
                before = server.memory()
                server.fill(keys, sizes)
                growth = (server.memory() - before) / keys.count
            row[server.name] = growth - len(keys.pattern) - sum(sizes) / len(sizes)
        for peer in Valkey.name, Memcached.name:
            rig.report.check(f"{label}: Lapse less {peer}",
                             row[Lapse.name] - row.get(peer, NO_RESULT), "under", 0, "B")
    rig.report.figures("bytes an entry", rows)


def limit(rig: Rig) -> None:
    """Keeping to --max-memory

    With a limit of 64 MiB and two threads, it takes 1 GB of 100 B values (100 to a request), then
    1 GB of 500 KB values, with random GETs throughout. A refusal fails the section. One run.
    """
    total = rig.count(10**9)
    # More keys than fit, but few enough for many GETs to hit and scatter the eviction order.
    small, large = Keys(1_500_000), Keys(400, "large:###")
    with Lapse(rig, threads=2, max_memory="64m") as lapse, ExitStack() as stack:
        for keys, rate in (small, 20_000), (large, 200):
            reads = lapse.load(keys, "GET", "/keys/{key}", "200 404")
            stack.enter_context(replace(reads, connections=8, rate=rate).meanwhile())
        for what, writes, size in (("100 B", lapse.put_many(small, [100] * BATCH), 100 * BATCH),
                                   ("500 KB", lapse.put(large, 500_000), 500_000)):
            replace(writes, connections=4, requests=total // size).run()
            stats = lapse.stats()
            rig.report.check(f"Peak RSS after the {what} values", lapse.memory("VmHWM") / MIB,
                             "under", 1.15 * 64 + 16, "MiB",
                             f"{stats['size']:,} entries held, {stats['hits']:,} hits so far")


def refusals(rig: Rig) -> None:
    """Refusing a hostile batch

    Each run has a fresh server that holds one value of 1 MiB. The time includes the upload.
    """
    def trial(body: str) -> list[float]:
        with Lapse(rig) as lapse:
            lapse.fill(Keys(1, "large"), [MIB])
            before = lapse.memory()
            refused = lapse.load(Keys(1), "POST", "/batch/get", "400 413", body)
            milliseconds = replace(refused, connections=1, requests=1).run().longest_ms
            if lapse.size() != 1:
                raise NoResult("a refused batch changed the cache")
            return [milliseconds, (lapse.memory("VmHWM") - before) / MIB]

    ones = "[" + "1," * (8 * MIB - 8) + "1]"
    for what, body in {"16 MiB of [1,1,…]": ones, "The same as `keys`": f'{{"keys":{ones}}}',
                       "That key 10,000 times": compact({"keys": ["large"] * 10_000})}.items():
        milliseconds, growth = rig.medians(lambda: trial(body))
        rig.report.check(f"{what}: time", milliseconds, "at most", 100, "ms")
        rig.report.check(f"{what}: growth of peak RSS", growth, "at most", 32, "MiB")


def idle(rig: Rig) -> None:
    """Idle

    Two threads, left alone for 16 s, which is long enough for one heartbeat to each subscriber.
    "No CPU" is taken as a ten-thousandth of a core, and a thousandth with subscribers. One run.
    """
    seconds, count = rig.seconds(16), rig.count(1000)
    with Lapse(rig, threads=2) as alone, Lapse(rig, threads=2) as heard, ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(heard.subscribe())
        time.sleep(0.1)
        cases = [("CPU", alone, alone.cpu_us(), 100),
                 (f"CPU with {count:,} subscribers", heard, heard.cpu_us(), 1000)]
        time.sleep(seconds)
        for what, server, before, most in cases:
            rig.report.check(what, (server.cpu_us() - before) / seconds, "at most", most,
                             "µs a second")
        rig.report.check("RSS", alone.memory() / 1e6, "under", 8, "MB")
