"""Measures Lapse beside its peers, and writes a report and a chart."""

import argparse
import inspect
import os
import platform
import re
import resource
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from . import chart, peers
from .process import output_of
from .report import table
from .rig import NoResult, Rig
from .sections import (events, journal, memory, routes, scale, speed, stalls, timer_life, timers,
                       toolkit, traces)

Section = Callable[[Rig], None]

# A section's docstring is its heading and its introduction in the report.
SECTIONS: dict[str, Section] = {section.__name__: section for section in (
    speed.small, speed.large, speed.connections, speed.patterns, routes.routes,
    scale.batch, scale.keys, scale.walks, scale.core,
    events.lateness, events.stalled, events.mass, events.backlog, events.bystanders,
    timers.claims, timers.waiters, timer_life.life, toolkit.limiter, toolkit.tokens,
    memory.entries, memory.limit, memory.refusals, memory.idle,
    journal.journal, stalls.uploads, stalls.disk, traces.traces,
)}

METHOD = """\
All of a server's processes share one core, and the load has another, over loopback. Cost is the
server's CPU time, from `/proc/PID/task/*/schedstat`, divided by the requests that it answered.
Unless a section says otherwise, servers that are compared take seven turns each, a latency has
three runs, and a figure is the median.
One error or miss leaves a run with no result. A p99 of requests is rounded up by at most an eighth.
Only figures of one report can be compared."""


def describe_setup(rig: Rig) -> None:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    rig.report.write("# Benchmark")
    if rig.quick:
        rig.report.write("**A quick run checks the harness. Its figures mean nothing.**")
    rig.report.write(METHOD)
    rig.report.write(table(["Set-up", ""], {
        "Hardware": f"{(models or [platform.machine()])[0]}, {os.cpu_count()} CPUs, "
                    f"{memory:.0f} GiB",
        "System": f"{system}, Linux {platform.release()}",
        "Load average at the start": f"{os.getloadavg()[0]:.2f}",
        "Lapse": output_of(rig.build / "lapse", "--version").splitlines()[0],
        "Peers": ", ".join(map(" ".join, peers.versions().items())) or "none",
        "Empty handler": output_of(rig.program("empty")),
    }.items()))
    if missing := peers.missing_packages():
        rig.report.write("Peers that are not installed are left out. On Debian or Ubuntu: "
                         f"`sudo apt-get install {' '.join(missing)}`")
    if peers.Valkey.name != "Valkey":
        rig.report.write("`valkey-server` is not on PATH, so Redis stands in for Valkey.")


def run_section(rig: Rig, section: Section) -> None:
    title, _, introduction = (inspect.getdoc(section) or "").partition("\n\n")
    rig.report.write(f"## {title} (`{section.__name__}`)")
    rig.report.write(introduction)
    started = time.monotonic()
    try:
        section(rig)
    except (NoResult, OSError, KeyError) as error:
        rig.report.note(f"**FAILED**, and the rest of this section was not measured: {error!r}")
        rig.report.failed = True
    rig.report.end_section()
    print(f"({section.__name__} took {time.monotonic() - started:.0f} s)\n", flush=True)


def finish(rig: Rig, directory: Path) -> None:
    report = rig.report
    unmet = [check for check in report.checks if check.verdict != "met"]
    report.write("## Summary")
    report.write(f"Targets met: {len(report.checks) - len(unmet)} of {len(report.checks)}."
                 + (" **Some runs failed: see the notes above.**" if report.failed else ""))
    report.write_checks(unmet)
    (directory / "cpu.svg").unlink(missing_ok=True)
    if report.charted:
        (directory / "cpu.svg").write_text(chart.draw(report.charted), encoding="utf-8")
        report.blocks.insert(1, "![Server CPU per request, Lapse beside its peers](cpu.svg)")
    (directory / "report.md").write_text("\n\n".join(report.blocks) + "\n", encoding="utf-8")
    print(f"Written to {directory / 'report.md'}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--only", default=",".join(SECTIONS))
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("traces", type=Path, nargs="*")
    arguments = parser.parse_args()
    names = arguments.only.split(",")
    if unknown := [name for name in names if name not in SECTIONS]:
        sys.exit(f"There is no section '{unknown[0]}'. There are: {', '.join(SECTIONS)}.")
    if absent := [trace for trace in arguments.traces if not trace.is_file()]:
        sys.exit(f"There is no trace at {absent[0]}.")

    # Leaving through an exception stops the servers on the way.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    directory = arguments.build / "bench"
    directory.mkdir(exist_ok=True)
    # The journal must be measured on a disk, and /tmp is often memory.
    with tempfile.TemporaryDirectory(prefix="lapse-bench-", dir="/var/tmp") as scratch:
        rig = Rig(arguments.build.resolve(), Path(scratch), arguments.quick, arguments.traces)
        describe_setup(rig)
        for name in names:
            run_section(rig, SECTIONS[name])
        finish(rig, directory)
    return int(rig.report.failed)


if __name__ == "__main__":
    sys.exit(main())
