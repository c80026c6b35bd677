"""What Lapse holds in memory, when full, when abused, and when idle."""

import time
from contextlib import ExitStack
from dataclasses import replace

from ..cache import BATCH, Cache
from ..lapse import Lapse, compact
from ..load import Keys, Order
from ..peers import Memcached, Valkey, valkey
from ..process import find
from ..report import NO_RESULT
from ..rig import KIB, MIB, NoResult, Rig

LIMIT = 64 * MIB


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
        rig.report.check(f"{label}: Lapse", row[Lapse.name], "at most", 56, "B")
        for peer in Valkey.name, Memcached.name:
            rig.report.check(f"{label}: Lapse less {peer}",
                             row[Lapse.name] - row.get(peer, NO_RESULT), "under", 0, "B")
    rig.report.figures("bytes an entry", rows)


def fullest(lapse: Lapse, keys: Keys, sizes: list[int], threads: int) -> float:
    """The most that `bytes` reaches, as a share of the limit, once the old sizes have gone."""
    # Many connections use many threads, but large uploads on all of them would not be calm.
    writes = replace(lapse.put_many(keys, sizes) if sizes[1:] else lapse.put(keys, sizes[0]),
                     connections=max(2, min(threads, 256 * KIB // sum(sizes))))
    turnover = LIMIT * len(sizes) // (sum(sizes) + 70 * len(sizes))
    start, most = lapse.stats()["puts"], 0
    with writes.meanwhile():
        while (stats := lapse.stats())["puts"] < start + 3 * turnover:
            most = max(most, stats["bytes"] if stats["puts"] > start + 1.5 * turnover else 0)
    return most / LIMIT


def limit(rig: Rig) -> None:
    """Keeping to --max-memory

    With a limit of 64 MiB, it takes three times that in each size of value in turn, in random
    order, while 5% of the first keys are kept in use. Last it is flushed. One run.
    """
    mixed = [10 << (index * 7 % 13) for index in range(13)]
    phases = [[10] * BATCH, [1000] * 10, [100_000], [100] * BATCH, [LIMIT // 20], [20_000], mixed]
    first = Keys(2_000_000, "0:#######")
    hot = replace(first, count=first.count // 20, order=Order.SEQUENTIAL)
    for threads in (2,) if rig.quick else (1, 2, 16, 64):
        with Lapse(rig, threads=threads, max_memory=str(LIMIT)) as lapse:
            fresh = lapse.memory()
            with replace(lapse.batch("get", hot), connections=2, rate=3000).meanwhile():
                shares = [fullest(lapse, Keys(first.count, f"{number}:#######"), sizes, threads)
                          for number, sizes in enumerate(phases)]
            peak = lapse.memory("VmHWM")
            lapse.json("DELETE", "/keys?all=true")
            time.sleep(2)
            what = f"--threads {threads}"
            rig.report.check(f"{what}: `bytes`, in the worst phase", 100 * min(shares), "at least",
                             90, "%")
            rig.report.check(f"{what}: peak RSS", peak / MIB, "under", 1.05 * 64 + 16, "MiB")
            rig.report.check(f"{what}: RSS 2 s after a flush, less a fresh one's",
                             (lapse.memory() - fresh) / MIB, "at most", 16, "MiB")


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
