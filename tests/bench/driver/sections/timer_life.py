"""What a timer costs from its store to its acknowledgement, beside beanstalkd."""

import itertools
import re
import socket
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from ..cache import BATCH
from ..lapse import Lapse
from ..peers import Beanstalkd
from ..process import Server, find
from ..report import NO_RESULT
from ..rig import KIB, NoResult, Rig
from .timers import VALUE, http


@dataclass(frozen=True)
class Step:
    """What to send about some timers. The whole answer has `sign` in it so many times."""

    request: bytes
    sign: bytes
    times: int = 1


@dataclass(frozen=True)
class Dialect:
    server: Callable[[Rig], Server]
    store: Callable[[range, int], Step]  # those numbers, for so many seconds
    claim: Callable[[int], Step]
    acknowledge: Callable[[bytes], Step]  # all that a claim was answered
    greeting: bytes = b""


def timer_path(number: int, seconds: int) -> str:
    return f"/keys/key:{number:012}?ttl={seconds}&queue=q"


def receipts_in(answer: bytes) -> list[str]:
    return [receipt.decode() for receipt in re.findall(rb'"receipt":("[^"]*")', answer)]


def http1_store(numbers: range, seconds: int) -> Step:
    if len(numbers) == 1:
        return Step(http("PUT", timer_path(numbers[0], seconds), VALUE), b" 201 ")
    entries = ",".join(f'{{"key":"key:{number:012}","value":"{VALUE}","ttl":{seconds},"queue":"q"}}'
                       for number in numbers)
    return Step(http("POST", "/batch/put", f'{{"entries":[{entries}]}}'),
                f'{{"stored":{len(numbers)}}}\n'.encode())


def http1_acknowledge(answer: bytes) -> Step:
    receipts = receipts_in(answer)
    return Step(http("POST", "/queues/q/ack", f'{{"receipts":[{",".join(receipts)}]}}'),
                f'{{"acked":{len(receipts)},"lost":[]}}\n'.encode())


HTTP1 = Dialect(Lapse, http1_store,
                lambda count: Step(http("POST", f"/queues/q/claim?limit={count}"), b"]}\n"),
                http1_acknowledge)

DATA, HEADERS, SETTINGS, WINDOW_UPDATE = 0, 1, 4, 8
END_STREAM, END_HEADERS = 1, 4
STREAM_IDS = itertools.count(1, 2)  # a connection may skip some


def frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def http2(method: str, target: str, body: str = "") -> bytes:
    """The fields are literals, under HPACK's numbers for :method, :scheme, :authority and :path."""
    fields = (2, method), (6, "http"), (1, "127.0.0.1"), (4, target)
    head = b"".join(bytes([name, len(value)]) + value.encode() for name, value in fields)
    stream = next(STREAM_IDS)
    if not body:
        return frame(HEADERS, END_HEADERS | END_STREAM, stream, head)
    return (frame(HEADERS, END_HEADERS, stream, head)
            + frame(DATA, END_STREAM, stream, body.encode()))


def each_of(requests: Sequence[bytes], sign: bytes) -> Step:
    return Step(b"".join(requests), sign, len(requests))


HTTP2 = Dialect(
    Lapse,
    lambda numbers, seconds: each_of([http2("PUT", timer_path(number, seconds), VALUE)
                                      for number in numbers],
                                     bytes([HEADERS, END_HEADERS | END_STREAM, 0])),
    lambda count: each_of([http2("POST", "/queues/q/claim") for _ in range(count)], b"}]}\n"),
    lambda answer: each_of([http2("POST", "/queues/q/ack", f'{{"receipts":[{receipt}]}}')
                            for receipt in receipts_in(answer)], b'{"acked":1,"lost":[]}\n'),
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0, b"")
    + frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", 2**30)))

BEANSTALKD = Dialect(
    Beanstalkd,
    lambda numbers, seconds: each_of([f"put 0 {seconds} 30 100\r\n{VALUE}\r\n".encode()]
                                     * len(numbers), b"\r\n"),
    lambda count: each_of([b"reserve\r\n"] * count, b"v\r\n"),
    lambda answer: each_of([b"delete %s\r\n" % job
                            for job in re.findall(rb"RESERVED (\d+)", answer)], b"DELETED\r\n"))


def exchange(connections: Sequence[socket.socket], steps: Sequence[Step]) -> list[bytes]:
    for connection, step in zip(connections, steps):
        connection.sendall(step.request)
    answers = []
    for connection, step in zip(connections, steps):
        answer = b""
        while answer.count(step.sign) < step.times:
            if answer:  # beanstalkd waits for TCP's acknowledgement before it sends the rest
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            answer += (more := connection.recv(64 * KIB))
            if not more:
                raise NoResult("the server closed a connection")
        answers.append(answer)
    return answers


def store_all(dialect: Dialect, connections: Sequence[socket.socket], turns: int, each: int,
              seconds: int) -> None:
    for turn in range(turns):
        firsts = ((turn * len(connections) + index) * each for index in range(len(connections)))
        exchange(connections, [dialect.store(range(first, first + each), seconds)
                               for first in firsts])
    time.sleep(1.1)


def cost_of_a_life(rig: Rig, dialect: Dialect, width: int, each: int) -> float:
    turns = rig.count(250)
    with dialect.server(rig) as server, ExitStack() as stack:
        connections = [stack.enter_context(server.connect()) for _ in range(width)]
        for connection in connections:
            connection.sendall(dialect.greeting)
        cpu_before = server.cpu_us()
        store_all(dialect, connections, turns, each, 1)
        for _ in range(turns):
            answers = exchange(connections, [dialect.claim(each) for _ in connections])
            if any(answer.count(VALUE.encode()) != each for answer in answers):
                raise NoResult("a claim did not get all its jobs")
            exchange(connections, [dialect.acknowledge(answer) for answer in answers])
        cost = (server.cpu_us() - cpu_before) / (turns * width * each)
    return cost


def memory_of_a_timer(rig: Rig, dialect: Dialect) -> float:
    """While it waits or once it has lapsed, whichever is more."""
    turns, most = rig.count(1_000_000) // BATCH, 0.0
    for seconds in 3600, 1:
        with dialect.server(rig) as server, server.connect() as connection:
            before = server.memory()
            store_all(dialect, [connection], turns, BATCH, seconds)
            most = max(most, (server.memory() - before) / (turns * BATCH) - len(VALUE))
    return most


def life(rig: Rig) -> None:
    """A timer's whole life, beside beanstalkd

    Timers with values of 100 B are stored for 1 s, lapse, and are claimed and acknowledged. One at
    a time is a request for each step of each: on 64 connections, or 16 in flight on each of 4. In
    hundreds is 100 a request, on 4. What shares a connection goes to beanstalkd pipelined. Neither
    keeps a journal. Memory is the growth in RSS for 1M, and Lapse's includes a key of 16 B.
    """
    rows = {}

    def compare(what: str, unit: str, times: float, own: Dialect,
                measure: Callable[[Dialect], float], rounds: int = 5) -> None:
        dialects = {Lapse.name: own, **({"beanstalkd": BEANSTALKD} if find("beanstalkd") else {})}
        row = rows[f"{what}, {unit}"] = rig.interleave(
            what, {name: partial(measure, each) for name, each in dialects.items()}, rounds)
        rig.report.check_ratio(f"{what}: beanstalkd over Lapse", row.get("beanstalkd", NO_RESULT),
                               row[Lapse.name], "at least", times, unit)

    cost = partial(cost_of_a_life, rig)
    compare("One at a time, HTTP/1.1", "µs", 1.5, HTTP1, partial(cost, width=64, each=1))
    compare("One at a time, HTTP/2", "µs", 1.5, HTTP2, partial(cost, width=4, each=16))
    compare("In hundreds", "µs", 5, HTTP1, partial(cost, width=4, each=BATCH))
    compare("Memory beside the value", "B", 2, HTTP1, partial(memory_of_a_timer, rig), rounds=1)
    rig.report.figures("A timer", rows)
