"""Miss ratios on recorded traffic."""

import csv
import lzma
import os
import socket
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from ..lapse import Lapse
from ..process import running
from ..rig import NoResult, Rig

# Lapse's policy, and its name in reference.tsv.
POLICIES = {"lru": "lru", "s3fifo": "s3fifo-t1"}
EXACT_UP_TO = 10_000
GET = b"GET /keys/%s HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
PUT = b"PUT /keys/%s HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 1\r\n\r\nv"


def status_of(connection: socket.socket, request: bytes) -> bytes:
    """A small reply comes in one piece. If not, its remainder fails the next request."""
    connection.sendall(request)
    return connection.recv(4096)[:12]


def replay(trace: Path, port: int, cpu: int) -> float:
    """One request at a time, on the server's own core, where a round trip is quickest."""
    os.sched_setaffinity(0, [cpu])
    with (lzma.open(trace) if trace.suffix == ".xz" else trace.open("rb")) as file:
        keys = file.read().split()
    misses = 0
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        for key in keys:
            status = status_of(connection, GET % key)
            if status == b"HTTP/1.1 404":
                misses += 1
                status = status_of(connection, PUT % key)
            if status not in (b"HTTP/1.1 200", b"HTTP/1.1 201"):
                raise NoResult(f"key {key!r} of {trace.name} got {status!r}")
    return misses / len(keys)


def miss_ratios(rig: Rig, trace: Path, capacity: int) -> Sequence[float]:
    """Of each policy, side by side on a core each."""
    servers = [Lapse(rig, "--max-entries", capacity, "--clear-factor", 0, "--policy", policy)
               for policy in POLICIES]
    for server, cpu in zip(servers, rig.both_cpus):
        server.cpus = [cpu]
    with running(servers), ProcessPoolExecutor(len(servers)) as pool:
        replays = [pool.submit(replay, trace, server.port, *server.cpus) for server in servers]
        return [each.result() for each in replays]


def references(trace: Path, name: str) -> dict[tuple[int, str], float]:
    with trace.with_name("reference.tsv").open() as file:
        found = {(int(row["capacity"]), row["policy"]): float(row["miss_ratio"])
                 for row in csv.DictReader(file, delimiter="\t") if row["trace"] == name}
    if not found:
        raise NoResult(f"the reference.tsv beside {trace} has no row for {name}")
    return found


def traces(rig: Rig) -> None:
    """Miss ratios on traces

    A GET for each line of a trace, and a PUT on a miss, with `--clear-factor 0`. The reference is
    the `reference.tsv` beside the trace, with the columns trace, capacity, policy and miss_ratio.
    """
    if not rig.traces:
        rig.report.note("Skipped: name traces with `make bench TRACE='a.txt.xz b.txt.xz'`.")
    for trace in rig.traces:
        name = trace.name.split(".")[0]
        reference = references(trace, name)
        capacities = sorted({capacity for capacity, _ in reference})
        for capacity in capacities[:1] if rig.quick else capacities:
            for policy, ratio in zip(POLICIES, miss_ratios(rig, trace, capacity)):
                expected = reference[capacity, POLICIES[policy]]
                excess = (round(ratio, 6) / expected - 1) * 100
                exact = policy == "lru" and capacity <= EXACT_UP_TO
                rig.report.check(
                    f"{name}, {capacity:,} entries, {policy}: misses "
                    f"{'off' if policy == 'lru' else 'above'} the reference",
                    abs(excess) if policy == "lru" else excess, "at most", 0 if exact else 1, "%",
                    f"{ratio:.6f} against {expected:.6f}")
