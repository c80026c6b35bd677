"""What one client's heavy work does to the others."""

from dataclasses import replace

from ..cache import BATCH
from ..lapse import Lapse
from ..load import Keys
from ..process import wait_until
from ..rig import MIB, NoResult, Rig


def uploads(rig: Rig) -> None:
    """Large uploads into a full cache

    One thread, --data-dir, and 256 MiB full of 10 B values. One client PUTs three values of 64 MiB,
    each of which evicts 900,000 entries. Others send 5,000 GETs a second, and set 1,000 timers a
    second, whose lag is that of /stats.
    """
    small = Keys(rig.count(4_000_000))

    def trial() -> list[float]:
        with Lapse(rig, "--clear-factor", 0, interface="--data-dir", max_memory="256m") as lapse:
            replace(lapse.put_many(small, [10] * BATCH).each_key_once(), connections=2).run()
            reads = lapse.load(small, "GET", "/keys/{key}", "200 404").as_probe()
            timers = replace(lapse.put_many(Keys(10**6, "timer:######"), [10], 20), rate=1000)
            large = lapse.put(Keys(3, "large:#"), 64 * MIB).each_key_once()
            with timers.meanwhile(), reads.meanwhile() as others:
                upload_ms = replace(large, connections=1).run().longest_ms
            lag = lapse.stats()["monitors"]["ttl"]["lag_ms"]["p99"]
            return [others.p99_ms, others.longest_ms, lag, upload_ms]

    p99, longest, lag, upload_ms = rig.medians(trial)
    rig.report.check("Others' GETs at p99", p99, "under", 5, "ms",
                     f"an upload took up to {upload_ms:.0f} ms")
    rig.report.check("The longest GET", longest, "under", 50, "ms")
    rig.report.check("Expiry lag at p99", lag, "under", 5, "ms")


class OnSlowDisk(Lapse):
    """The program of tests/journal/bad_disk.c."""

    def command(self) -> list[object]:
        (self.directory / "slow").write_text("1")
        return ["env", f"DISK_FAULTS={self.directory}", self.rig.build / "lapse-bad-disk",
                *self.options]


def disk(rig: Rig) -> None:
    """A disk that is too slow

    One thread. Each write and each sync takes 30 ms more, and eight clients PUT 1 MiB values as
    fast as that allows. Others send 5,000 requests a second.
    """
    small = Keys(rig.count(20_000))
    with OnSlowDisk(rig, interface="--data-dir") as lapse:
        lapse.fill(small)
        with replace(lapse.put(Keys(20, "large:##"), MIB), connections=8).meanwhile() as writers:
            wait_until("the first upload", lambda: lapse.size() > small.count)
            for what, load in (("GET", lapse.get(small)),
                               ("/healthz", lapse.load(small, "GET", "/healthz"))):
                p99, = rig.medians(lambda: [load.as_probe().run(rig.seconds(2)).p99_ms])
                rig.report.check(f"{what} at p99", p99, "under", 5, "ms")
        if writers.p99_ms < 30:
            raise NoResult("the disk did not hold the writers up")
        rig.report.note(f"The writers waited {writers.p99_ms:,.0f} ms at p99.")
