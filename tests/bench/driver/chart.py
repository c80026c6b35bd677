"""The chart of CPU per request. Its colours read on both a white and a black page."""

import math
from html import escape

from .report import show

TEXT, LAPSE, PEER = "#768390", "#2f81f7", "#8c959f"
PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT, TOP = 420, 142, 198, 21, 34


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(words)}</text>'


def _panel(title: str, costs: dict[str, float]) -> list[str]:
    longest = max((cost for cost in costs.values() if not math.isnan(cost)), default=1)
    parts = [_text(LABEL_WIDTH, 16, title, ' font-weight="600"')]
    for row, (name, cost) in enumerate(costs.items()):
        y = 26 + row * ROW_HEIGHT
        width = 0 if math.isnan(cost) else max(1, BAR_WIDTH * cost / longest)
        stress = f' fill="{LAPSE}" font-weight="600"' if name == "Lapse" else ""
        parts += [
            _text(LABEL_WIDTH - 8, y + 12, name, f' text-anchor="end"{stress}'),
            f'<rect x="{LABEL_WIDTH}" y="{y}" width="{width:.1f}" height="15" rx="2" '
            f'fill="{LAPSE if stress else PEER}"/>',
            _text(LABEL_WIDTH + width + (6 if width else 0), y + 12, show(cost, "µs"), stress)]
    return parts


def draw(rows: dict[str, dict[str, float]]) -> str:
    """Two panels to a line, each on a scale of its own."""
    title = "Server CPU per request: shorter is better. Each panel has its own scale."
    panel_height = 44 + ROW_HEIGHT * max(map(len, rows.values()))
    width, height = 2 * PANEL_WIDTH, TOP + panel_height * math.ceil(len(rows) / 2)
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
             f'width="{width}" role="img" font-family="system-ui, sans-serif" font-size="13" '
             f'fill="{TEXT}">',
             f"<title>{title}</title>", _text(width / 2, 18, title, ' text-anchor="middle"')]
    for index, (label, costs) in enumerate(rows.items()):
        x, y = index % 2 * PANEL_WIDTH, TOP + index // 2 * panel_height
        parts += [f'<g transform="translate({x} {y})">', *_panel(label, costs), "</g>"]
    return "\n".join([*parts, "</svg>", ""])
