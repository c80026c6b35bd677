"""How promptly a timer reaches a worker, and what a worker costs while it waits."""

import math
import random
import select
import socket
import statistics
import time
from contextlib import ExitStack
from functools import partial

from ..lapse import Lapse, compact
from ..load import Keys
from ..report import NO_RESULT
from ..rig import MIB, Rig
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
    claims again.
    """
    idle_us: list[float] = []
    surplus = []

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
            cost = (lapse.cpu_us() - cpu_before) / jobs
        return cost

    costs = rig.interleave("A job", {f"Lapse, {count}": partial(cost_of_a_job, count)
                                     for count in (1000, 100)})
    rig.report.check("CPU while they wait", max(idle_us, default=NO_RESULT), "under", 100,
                     "µs a second")
    rig.report.check("Jobs that did not end exactly one wait", sum(surplus), "at most", 0)
    rig.report.figures("Claims waiting", {name: {"µs of CPU a job": cost}
                                          for name, cost in costs.items()})
