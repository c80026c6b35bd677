"""The method that every section shares: who runs on which core, how often, and for how long."""

import os
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from .report import NO_RESULT, Report

KIB = 2**10
MIB = 2**20


class NoResult(Exception):
    """A run met an error or a miss."""


def pinned(cpus: Iterable[int], *command: object) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cpus)), *map(str, command)]


class Rig:
    def __init__(self, build: Path, scratch: Path, quick: bool, traces: Sequence[Path]) -> None:
        self.build = build
        self.scratch = scratch
        self.quick = quick
        self.traces = traces
        self.rounds = 1 if quick else 3
        self.report = Report()
        allowed = sorted(os.sched_getaffinity(0))
        self.server_cpu, self.load_cpu = _two_cores(allowed)
        self.both_cpus = [self.server_cpu, self.load_cpu]
        os.sched_setaffinity(0, [self.load_cpu])  # the load programs inherit it

    def program(self, name: str) -> Path:
        return self.build / "tests/bench" / name

    def count(self, full: int) -> int:
        return max(full // 100, min(full, 200)) if self.quick else full

    def seconds(self, full: float) -> float:
        return full / 10 if self.quick else full

    def medians(self, trial: Callable[[], Sequence[float]]) -> list[float]:
        """The median of each figure that a trial returns."""
        return [statistics.median(runs) for runs in zip(*(trial() for _ in range(self.rounds)))]

    def interleave(self, what: str, trials: Mapping[str, Callable[[], float]],
                   rounds: int = 7) -> dict[str, float]:
        """Takes the trials in turn, so that drift in the machine falls on all of them alike.

        A shared machine has slow spells of some seconds, which can cover two rounds of three.
        """
        runs: dict[str, list[float]] = {name: [] for name in trials}
        for _ in range(1 if self.quick else rounds):
            for name in list(runs):
                try:
                    runs[name].append(trials[name]())
                except NoResult as error:
                    del runs[name]
                    self.report.note(f"{what}, {name}: no result ({error}).")
                    self.report.failed |= name.startswith("Lapse")
        return {name: statistics.median(runs.get(name, [NO_RESULT])) for name in trials}


def _two_cores(allowed: Sequence[int]) -> tuple[int, int]:
    """Two hardware threads of one core would slow each other, so it avoids such a pair."""
    def core(cpu: int) -> str:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return siblings.read_text() if siblings.exists() else str(cpu)

    if len(allowed) < 2:
        raise SystemExit("The benchmark needs two CPUs: one for the server, one for the load.")
    apart = [cpu for cpu in allowed if core(cpu) != core(allowed[0])]
    return allowed[0], (apart or allowed)[-1]
