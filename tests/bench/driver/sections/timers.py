"""How promptly a timer reaches a worker, and what its whole life costs beside beanstalkd."""

import math
import random
import re
import select
import socket
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from ..cache import BATCH
from ..lapse import Lapse, compact
from ..load import Keys
from ..peers import Beanstalkd
from ..process import Server, find, wait_until
from ..report import NO_RESULT
from ..rig import MIB, NoResult, Rig
from .events import PATIENCE_S, arrivals

VALUE = "v" * 100


def http(method: str, target: str, body: str = "") -> bytes:
    return (f"{method} {target} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}").encode()


WAITING_CLAIM = http("POST", "/queues/q/claim?wait=1h&lease=1h")


def time_timers(rig: Rig, lapse: Lapse, by_claim: bool) -> list[float]:
    """The milliseconds by which each was late, in order."""
    first = time.time() + 0.5
    deadlines = [round(first + random.random() * rig.seconds(4), 3) for _ in range(rig.count(2000))]
    entries = [{"key": f"timer:{number}", "value": VALUE, "expires": deadline, "queue": "q"}
               for number, deadline in enumerate(deadlines)]
    late_ms: dict[int, float] = {}
    with lapse.connect() if by_claim else lapse.subscribe("?values=true") as stream:
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        lapse.ask("POST", "/batch/put", compact({"entries": entries}))
        stream.sendall(WAITING_CLAIM if by_claim else b"")
        for number, at in arrivals(stream, max(deadlines) + rig.seconds(PATIENCE_S)):
            late_ms[number] = (at - deadlines[number]) * 1000
            if len(late_ms) == len(deadlines):
                break
            stream.sendall(WAITING_CLAIM if by_claim else b"")
    lapse.json("DELETE", "/queues/q")
    return sorted(late_ms.get(number, math.inf) for number in range(len(deadlines)))


def claims(rig: Rig) -> None:
    """A timer's lateness among 10M keys

    2,000 timers lapse at random dates within 4 s. One worker claims them one at a time, or one
    subscriber hears of them. The other keys have a TTL of 1 h.
    """
    rows = {}
    with Lapse(rig) as lapse:
        lapse.fill(Keys(rig.count(10_000_000)))
        for what, by_claim in ("A waiting claim", True), ("An event", False):
            runs = [time_timers(rig, lapse, by_claim) for _ in range(rig.rounds)]
            row = rows[what] = {
                f"p{rank}, ms late":
                    statistics.median(run[math.ceil(len(run) * rank / 100) - 1] for run in runs)
                for rank in (50, 99, 100)}
            rig.report.check(f"{what}: lost or early",
                             sum(not 0 <= late < math.inf for run in runs for late in run),
                             "at most", 0)
            rig.report.check(f"{what}: lateness at p99", row["p99, ms late"], "at most", 2, "ms")
    rig.report.figures("", rows)


def waiters(rig: Rig) -> None:
    """1,000 waiting claims

    They wait for 3 s with no job. Then timers are set one at a time, and each worker that gets one
    claims again. A tenth is allowed for noise.
    """
    idle_us, surplus = [], []

    def cost_of_a_job(count: int, jobs: int = rig.count(3000)) -> float:
        with Lapse(rig) as lapse, ExitStack() as stack, select.epoll() as poller:
            setter = stack.enter_context(lapse.connect())
            workers = {worker.fileno(): worker for worker in
                       (stack.enter_context(lapse.connect()) for _ in range(count))}
            for worker in workers.values():
                poller.register(worker, select.EPOLLIN)
                worker.sendall(WAITING_CLAIM)
            time.sleep(0.2)
            cpu_before = lapse.cpu_us()
            if count == 1000 and not idle_us:
                time.sleep(rig.seconds(3))
                idle_us.append((lapse.cpu_us() - cpu_before) / rig.seconds(3))
            for _ in range(jobs):
                setter.sendall(http("PUT", "/keys/a?expires=1&queue=q", VALUE))
                setter.recv(MIB)
                woken = poller.poll(PATIENCE_S)
                surplus.append(abs(len(woken) - 1))
                for number, _ in woken:
                    workers[number].recv(MIB)
                    workers[number].sendall(WAITING_CLAIM)
            return (lapse.cpu_us() - cpu_before) / jobs

    costs = rig.interleave("A job", {f"Lapse, {count}": partial(cost_of_a_job, count)
                                     for count in (1000, 100)})
    rig.report.check("CPU while they wait", max(idle_us, default=NO_RESULT), "under", 100,
                     "µs a second")
    rig.report.check("Jobs that did not end exactly one wait", sum(surplus), "at most", 0)
    rig.report.check_ratio("CPU for a job, with 1,000 waiting over 100", costs["Lapse, 1000"],
                           costs["Lapse, 100"], "at most", 1.1, "µs")


@dataclass(frozen=True)
class Step:
    """A request about some timers, whose whole reply has `sign` in it so many times."""

    request: bytes
    sign: bytes
    times: int = 1


@dataclass(frozen=True)
class Dialect:
    server: Callable[[Rig], Server]
    store: Callable[[range, int], Step]  # those numbers, for so many seconds
    claim: Callable[[int], Step]
    acknowledge: Callable[[bytes], Step]  # all that a claim's reply holds


def lapse_store(numbers: range, seconds: int) -> Step:
    if len(numbers) == 1:
        return Step(http("PUT", f"/keys/key:{numbers[0]:012}?ttl={seconds}&queue=q", VALUE),
                    b" 201 ")
    entries = ",".join(f'{{"key":"key:{number:012}","value":"{VALUE}","ttl":{seconds},"queue":"q"}}'
                       for number in numbers)
    return Step(http("POST", "/batch/put", f'{{"entries":[{entries}]}}'),
                f'{{"stored":{len(numbers)}}}\n'.encode())


def lapse_acknowledge(reply: bytes) -> Step:
    receipts = re.findall('"receipt":("[^"]*")', reply.decode())
    return Step(http("POST", "/queues/q/ack", f'{{"receipts":[{",".join(receipts)}]}}'),
                f'{{"acked":{len(receipts)},"lost":[]}}\n'.encode())


def beanstalkd_acknowledge(reply: bytes) -> Step:
    ids = re.findall(rb"RESERVED (\d+)", reply)
    return Step(b"".join(b"delete %s\r\n" % each for each in ids), b"DELETED\r\n", len(ids))


LAPSE = Dialect(Lapse, lapse_store,
                lambda count: Step(http("POST", f"/queues/q/claim?limit={count}"), b"]}\n"),
                lapse_acknowledge)
BEANSTALKD = Dialect(
    Beanstalkd,
    lambda numbers, seconds: Step(f"put 0 {seconds} 30 100\r\n{VALUE}\r\n".encode() * len(numbers),
                                  b"\r\n", len(numbers)),
    lambda count: Step(b"reserve\r\n" * count, b"v\r\n", count), beanstalkd_acknowledge)


def exchange(connections: Sequence[socket.socket], steps: Sequence[Step]) -> list[bytes]:
    for connection, step in zip(connections, steps):
        connection.sendall(step.request)
    replies = []
    for connection, step in zip(connections, steps):
        reply = b""
        while reply.count(step.sign) < step.times:
            # beanstalkd would otherwise wait for this acknowledgement before it sends the rest.
            if reply:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            reply += (more := connection.recv(MIB // 16))
            if not more:
                raise NoResult("the server closed a connection")
        replies.append(reply)
    return replies


def store_all(dialect: Dialect, connections: Sequence[socket.socket], turns: int, each: int,
              seconds: int) -> None:
    for turn in range(turns):
        firsts = ((turn * len(connections) + index) * each for index in range(len(connections)))
        exchange(connections, [dialect.store(range(first, first + each), seconds)
                               for first in firsts])


def cost_of_a_life(rig: Rig, dialect: Dialect, each: int) -> float:
    width, turns = (64, rig.count(500)) if each == 1 else (4, rig.count(250))
    with dialect.server(rig) as server, ExitStack() as stack:
        connections = [stack.enter_context(server.connect()) for _ in range(width)]
        cpu_before = server.cpu_us()
        store_all(dialect, connections, turns, each, 1)
        time.sleep(1.1)
        for _ in range(turns):
            replies = exchange(connections, [dialect.claim(each)] * width)
            if any(reply.count(VALUE.encode()) != each for reply in replies):
                raise NoResult("a claim did not get all its jobs")
            exchange(connections, [dialect.acknowledge(reply) for reply in replies])
        return (server.cpu_us() - cpu_before) / (turns * width * each)


def memory_of_a_timer(rig: Rig, dialect: Dialect) -> float:
    """Of one that is waiting or one that is ready, whichever is more."""
    turns = rig.count(1_000_000) // BATCH
    most = 0.0
    for seconds in 3600, 1:
        with dialect.server(rig) as server, server.connect() as connection:
            before = server.memory()
            store_all(dialect, [connection], turns, BATCH, seconds)
            if isinstance(server, Lapse) and seconds == 1:
                wait_until("the timers to lapse", partial(is_empty, server))
            most = max(most, (server.memory() - before) / (turns * BATCH) - len(VALUE))
    return most


def is_empty(lapse: Lapse) -> bool:
    return lapse.size() == 0


def life(rig: Rig) -> None:
    """A timer's whole life, beside beanstalkd

    Timers with values of 100 B are stored for 1 s, lapse, and are claimed and acknowledged: one a
    request on 64 connections, or 100 a request on 4, which beanstalkd gets as pipelined commands.
    Neither keeps a journal. Memory is the growth in RSS for 1M, and Lapse's includes a key of 16 B.
    """
    dialects = {Lapse.name: LAPSE, **({Beanstalkd.name: BEANSTALKD} if find("beanstalkd") else {})}
    rows = {}
    for what, measure, rounds, times, unit in (
            ("CPU, one at a time", partial(cost_of_a_life, each=1), 7, 1.5, "µs"),
            ("CPU, in hundreds", partial(cost_of_a_life, each=BATCH), 5, 5, "µs"),
            ("Memory beside the value", memory_of_a_timer, 1, 2, "B")):
        row = rows[f"{what}, {unit}"] = rig.interleave(
            what, {name: partial(measure, rig, each) for name, each in dialects.items()}, rounds)
        rig.report.check_ratio(f"{what}: beanstalkd over Lapse",
                               row.get(Beanstalkd.name, NO_RESULT), row[Lapse.name], "at least",
                               times, unit)
    rig.report.figures("A timer", rows)
