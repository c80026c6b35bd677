"""Figures and verdicts, as Markdown that also reads well on a terminal."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

# A run with errors or misses. It stays NaN through any ratio, and meets no target.
NO_RESULT = math.nan


def show(figure: float, unit: str = "") -> str:
    if math.isnan(figure):
        return "no result"
    if math.isinf(figure):
        return "out of time"
    if isinstance(figure, int) or abs(figure) >= 100:
        return f"{figure:,.0f} {unit}".strip()
    return f"{figure:.{1 if abs(figure) >= 10 else 2}f} {unit}".strip()


def show_size(size: int) -> str:
    for unit, name in (2**20, "MiB"), (2**10, "KiB"):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size:,} B"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], figures: bool = False) -> str:
    """With `figures`, every column but the first is aligned to the right."""
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    right = [figures and index > 0 for index in range(len(header))]
    rule = ["-" * (width - 1) + (":" if flush else "-") for width, flush in zip(widths, right)]
    return "\n".join(
        "| " + " | ".join(cell.rjust(width) if flush else cell.ljust(width)
                          for cell, width, flush in zip(line, widths, right)) + " |"
        for line in (header, rule, *lines[1:]))


@dataclass(frozen=True)
class Check:
    what: str
    measured: str
    target: str
    verdict: str


class Report:
    def __init__(self) -> None:
        self.blocks: list[str] = []
        self.checks: list[Check] = []
        self.charted: dict[str, dict[str, float]] = {}
        self.failed = False  # Lapse gave errors, which is worse than a missed target
        self._notes: list[str] = []
        self._checks_written = 0

    def write(self, block: str) -> None:
        self.blocks.append(block)
        print(block, end="\n\n", flush=True)

    def figures(self, corner: str, rows: dict[str, dict[str, float]]) -> None:
        columns = list(dict.fromkeys(name for row in rows.values() for name in row))
        self.write(table([corner, *columns], figures=True, rows=(
            [label, *(show(row[name]) if name in row else "" for name in columns)]
            for label, row in rows.items())))

    def note(self, text: str) -> None:
        """Stands at the end of the section."""
        if text not in self._notes:
            self._notes.append(text)

    def check(self, what: str, figure: float, relation: Literal["at least", "at most", "under"],
              limit: float, unit: str = "", basis: str = "") -> None:
        met = {"at least": figure >= limit, "at most": figure <= limit, "under": figure < limit}
        verdict = "met" if met[relation] else "NO RESULT" if math.isnan(figure) else "MISSED"
        measured = show(figure, unit) + (f" ({basis})" if basis else "")
        self.checks.append(Check(what, measured, f"{relation} {limit:,g} {unit}".strip(), verdict))

    def check_ratio(self, what: str, above: float, below: float,
                    relation: Literal["at least", "at most"], limit: float, unit: str) -> None:
        self.check(what, above / below, relation, limit, "times",
                   f"{show(above)} / {show(below, unit)}")

    def write_checks(self, checks: Sequence[Check]) -> None:
        if checks:
            self.write(table(["Figure", "Measured", "Target", "Verdict"],
                             ([c.what, c.measured, c.target, c.verdict] for c in checks)))

    def end_section(self) -> None:
        self.write_checks(self.checks[self._checks_written:])
        self._checks_written = len(self.checks)
        if self._notes:
            self.write("\n".join(f"- {note}" for note in self._notes))
        self._notes = []
