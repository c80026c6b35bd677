"""How promptly keys lapse, and what telling subscribers costs."""

import math
import re
import socket
import struct
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial

from ..cache import BATCH, Cache
from ..lapse import Lapse
from ..load import Keys, Order
from ..peers import Redis, valkey
from ..process import running, wait_until
from ..report import NO_RESULT
from ..rig import MIB, NoResult, Rig

SO_TIMESTAMPNS = 35  # Linux's; the socket module has no name for it
TIMESPEC = struct.Struct("ll")
PATIENCE_S = 10


def set_timers(server: Cache, count: int, shortest_s: float) -> dict[int, float]:
    """Each deadline runs from just before its request, so lateness is never understated."""
    deadlines = {}
    with server.connect() as connection:
        for number in range(count):
            ttl_ms = round(1000 * shortest_s * (1 + 2 * number / count))
            load = server.put_many(Keys(1, f"timer:{number:06}"), [100], ttl_ms)
            deadlines[number] = time.time() + ttl_ms / 1000
            connection.sendall(load.request.encode())
            if not connection.recv(4096).startswith(load.starts.encode()):
                raise NoResult("a timer was refused")
    return deadlines


def arrivals(stream: socket.socket, until: float) -> Iterator[tuple[int, float]]:
    """The kernel dates each arrival, since this process may have to wait for its core."""
    stream.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    unfinished = b""
    with suppress(TimeoutError):
        while (left := until - time.time()) > 0:
            stream.settimeout(left)
            data, stamps, _, _ = stream.recvmsg(MIB, socket.CMSG_SPACE(TIMESPEC.size))
            if not data:
                raise NoResult("the event stream ended")
            seconds, nanoseconds = TIMESPEC.unpack(stamps[0][2]) if stamps else (time.time(), 0)
            lines, _, unfinished = (unfinished + data).rpartition(b"\n")
            for number in re.findall(rb"timer:(\d+)", lines):
                yield int(number), seconds + nanoseconds / 1e9


def time_events(rig: Rig, server: Lapse | Redis, others: Keys, busy: bool) -> dict[str, float]:
    late_ms: dict[int, float] = {}
    with server.subscribe() as stream:
        deadlines = set_timers(server, rig.count(2000), rig.seconds(1))
        with server.get(others).meanwhile() if busy else nullcontext():
            for number, at in arrivals(stream, max(deadlines.values()) + rig.seconds(PATIENCE_S)):
                if number in deadlines:
                    late_ms[number] = (at - deadlines[number]) * 1000
                if len(late_ms) == len(deadlines):
                    break
    ordered = sorted(late_ms.get(number, math.inf) for number in deadlines)
    return {"never heard": len(deadlines) - len(late_ms),
            "early": sum(late < 0 for late in ordered),
            **{f"p{rank}, ms late": ordered[math.ceil(len(ordered) * rank / 100) - 1]
               for rank in (50, 99, 100)}}


def lateness(rig: Rig) -> None:
    """Expiry events

    Among 1M keys with a TTL of 1 h, 2,000 have TTLs of 1 to 3 s. A subscriber waits for them until
    10 s after the last deadline. Counts are the worst of the runs. The peer runs once, idle.
    """
    others = Keys(rig.count(1_000_000))
    rows = {}
    with Lapse(rig) as lapse:
        lapse.fill(others)
        for what, busy, limit in ("idle", False, 5), ("under full GET load", True, 20):
            runs = [time_events(rig, lapse, others, busy) for _ in range(rig.rounds)]
            row = rows[f"Lapse, {what}"] = {
                name: sorted(run[name] for run in runs)[len(runs) // 2 if "ms" in name else -1]
                for name in runs[0]}
            rig.report.check(f"Events lost or early, {what}", row["never heard"] + row["early"],
                             "at most", 0)
            rig.report.check(f"Lateness at p99, {what}", row["p99, ms late"], "at most", limit,
                             "ms")
    with running(valkey(rig)) as peers:
        for peer in peers:
            peer.fill(others)
            rows[f"{peer.name}, idle"] = time_events(rig, peer, others, busy=False)
    rig.report.figures("", rows)


def count_events(stream: socket.socket, expected: int, marker: bytes = b"event: expired",
                 a_second: float = math.inf) -> int:
    count, tail, started = 0, b"", time.monotonic()
    stream.settimeout(2)
    with suppress(TimeoutError):
        while count < expected and (data := stream.recv(MIB)):
            count += (tail + data).count(marker)
            tail = (tail + data)[1 - len(marker):]
            time.sleep(max(0, started + count / a_second - time.monotonic()))
    return count


def stalled(rig: Rig) -> None:
    """A subscriber that stops reading

    100,000 keys are stored with a TTL of 1 ms while one subscriber reads their events and values,
    alone or beside one that has stopped reading. A tenth is allowed for noise.
    """
    keys = Keys(rig.count(100_000))
    lost = []

    def cost_of_a_key(with_stalled: bool) -> float:
        with (Lapse(rig) as lapse, ThreadPoolExecutor() as pool,
              lapse.subscribe("?values=true") as reader,
              lapse.subscribe("?values=true") as other):
            if not with_stalled:
                other.close()
            heard = pool.submit(count_events, reader, keys.count)
            cpu_before = lapse.cpu_us()
            lapse.load(keys, "PUT", "/keys/{key}?ttl=1ms", body="v" * 100).each_key_once().run()
            lost.append(keys.count - heard.result())
            return (lapse.cpu_us() - cpu_before) / keys.count

    costs = rig.interleave("Events", {"Lapse, stalled": lambda: cost_of_a_key(True),
                                      "Lapse": lambda: cost_of_a_key(False)})
    rig.report.check_ratio("CPU for a PUT and its event, with it over without",
                           costs["Lapse, stalled"], costs["Lapse"], "at most", 1.1, "µs")
    rig.report.check("Events that the reader lost", max(lost, default=NO_RESULT), "at most", 0)


def lapse_together(rig: Rig, server: Cache) -> list[float]:
    """Seconds from the last deadline until all are gone, and a GET's p99 while they go."""
    survivors, slices = Keys(rig.count(20_000), "stays:#####"), 50
    size = rig.count(1_000_000) // slices
    server.fill(survivors)
    first = last = time.monotonic() + (1 if rig.quick else 3.5)
    # Each slice's TTL allows for the time that the earlier ones took to store.
    for index in range(slices):
        ttl_ms = round(1000 * (first + 0.9 * index / slices - time.monotonic()))
        if ttl_ms < 1000 * 0.9 * index / slices + 100:
            raise NoResult(f"{server.name} was still being filled at the first deadline")
        load = server.put_many(Keys(size, order=Order.SEQUENTIAL, first=index * size),
                               [100] * BATCH, ttl_ms)
        replace(load.each_key_once(), connections=2).run()
        last = max(last, time.monotonic() + ttl_ms / 1000)
    time.sleep(max(0, first - time.monotonic()))
    with server.get(survivors).as_probe().meanwhile() as probe:
        while (left := server.size() - survivors.count) and time.monotonic() < last + PATIENCE_S:
            time.sleep(0.005)
        delay = math.inf if left else max(0.0, time.monotonic() - last)
    return [delay, probe.p99_ms, last - first]


def mass(rig: Rig) -> None:
    """1M keys lapsing within a second

    Meanwhile clients send 5,000 GETs a second for other keys. The wait ends 10 s after the last
    deadline. The peer runs once.
    """
    def trial(server: Cache) -> list[float]:
        with server:
            return lapse_together(rig, server)

    rows = {Lapse.name: rig.medians(lambda: trial(Lapse(rig)))}
    delay, p99, _ = rows[Lapse.name]
    rig.report.check("All reclaimed after the last deadline", delay, "at most", 0.5, "s")
    rig.report.check("GET p99 meanwhile", p99, "under", 5, "ms")
    for peer in valkey(rig):
        try:
            rows[peer.name] = trial(peer)
        except NoResult as error:
            rig.report.note(f"{peer.name}: no result ({error}).")
    columns = "reclaimed after, s", "GET p99, ms", "spread of deadlines, s"
    rig.report.figures("", {name: dict(zip(columns, row)) for name, row in rows.items()})


def store_for_one_instant(rig: Rig, lapse: Lapse, keys: Keys) -> None:
    """Returns just before they all lapse."""
    deadline = round(time.time() + (1 if rig.quick else 2.5), 3)
    load = lapse.put_with(keys, [100] * BATCH, expires=deadline)
    replace(load.each_key_once(), connections=2).run()
    if time.time() > deadline - 0.05:
        raise NoResult("Lapse was still being filled at the deadline")
    time.sleep(deadline - 0.05 - time.time())


def backlog(rig: Rig) -> None:
    """A slow subscriber, and 1M keys that lapse at one instant

    Under default settings. One subscriber reads 20,000 events a second, with their values of 100 B,
    and one never reads. Meanwhile clients send 5,000 GETs a second for other keys. One run.
    """
    keys, others = Keys(rig.count(1_000_000)), Keys(rig.count(20_000), "stays:#####")
    with (Lapse(rig, max_memory=None) as lapse, lapse.subscribe("?values=true") as reader,
          lapse.subscribe("?values=true")):
        lapse.fill(others)
        store_for_one_instant(rig, lapse, keys)
        with lapse.get(others).as_probe().meanwhile() as probe:
            heard = count_events(reader, keys.count, b'"value":"' + b"v" * 100 + b'"', 20_000)
        rig.report.check("Events or values lost", keys.count - heard, "at most", 0)
        rig.report.check("Entries evicted", lapse.stats()["evictions"]["capacity"], "at most", 0)
        rig.report.check("GET p99 meanwhile", probe.p99_ms, "under", 5, "ms")


def bystanders(rig: Rig) -> None:
    """5,000 subscribers whose filters match nothing

    1M keys lapse at one instant, and are heard with their values by one subscriber, or by none.
    The prefixes of the 5,000 have three lengths, and differ from some keys only in their last byte.
    """
    keys, count = Keys(rig.count(1_000_000)), rig.count(5000)

    def cost_of_a_key(is_heard: bool, others: int) -> float:
        with Lapse(rig) as lapse, ExitStack() as streams:
            for number in range(others):
                prefix = f"key:{number * keys.count // others:012}"[:-1 - number % 3] + "-"
                streams.enter_context(lapse.subscribe(f"?prefix={prefix}&values=true"))
            reader = streams.enter_context(lapse.subscribe("?values=true")) if is_heard else None
            store_for_one_instant(rig, lapse, keys)
            cpu_before = lapse.cpu_us()
            if reader and count_events(reader, keys.count) < keys.count:
                raise NoResult("events were lost")
            time.sleep(0.5)
            wait_until("the keys to lapse", lambda: lapse.size() == 0)
            cost = (lapse.cpu_us() - cpu_before) / keys.count
        return cost

    rows = {}
    for what, is_heard in ("Heard by one", True), ("Heard by none", False):
        trials = {"Lapse, alone": partial(cost_of_a_key, is_heard, 0),
                  "Lapse, with them": partial(cost_of_a_key, is_heard, count)}
        rows[what] = rig.interleave(what, trials, rounds=5)
    rig.report.figures("µs of CPU an expiry", rows)
    alone, with_them = rows["Heard by one"].values()
    rig.report.check_ratio("Heard by one: with them over alone", with_them, alone, "at most", 1.1,
                           "µs")
