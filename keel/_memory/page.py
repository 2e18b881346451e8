"""The report as one web page that needs no network and runs no script."""

from collections.abc import Sequence
from html import escape

from keel._memory.analysis import METHOD, Analysis
from keel._memory.tables import Table, summary_of, tables_of
from keel._sizes import format_bytes

_WIDTH, _HEIGHT, _LEFT, _TOP = 800, 260, 90, 30

HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 58rem; margin: 2rem auto; padding: 0 1rem; color: #1c2430 }
table { border-collapse: collapse; width: 100% }
th, td { padding: .25rem .5rem; border-bottom: 1px solid #dde2e8; text-align: right; white-space: nowrap }
th:first-child, td:first-child { text-align: left; white-space: normal; overflow-wrap: anywhere }
.words th, .words td { text-align: left }
.words td:first-child { white-space: nowrap; width: 1% }
.words td:last-child { white-space: normal; overflow-wrap: anywhere }
pre { background: #fbf3ee; padding: .75rem 1rem; overflow-x: auto; font-size: 13px }
svg { width: 100%; font-size: 13px }
.advice { background: #eef4fb; padding: .75rem 1rem; white-space: pre-line }
</style>
"""


def _points(levels: Sequence[int], top: int) -> str:
    """Gives one point for each column, at its highest level, so that no peak is lost."""
    points = []
    for column in range(_WIDTH + 1):
        begin = column * len(levels) // (_WIDTH + 1)
        level = max(levels[begin : max(begin + 1, (column + 1) * len(levels) // (_WIDTH + 1))])
        points.append(f"{_LEFT + column},{_TOP + _HEIGHT * (1 - level / top):.1f}")
    return " ".join(points)


def timeline(name: str, levels: Sequence[int], reserved: Sequence[int], events: int) -> str:
    top = max(*reserved, *levels, 1)
    bottom, right = _TOP + _HEIGHT, _LEFT + _WIDTH
    parts = [
        f'<svg viewBox="0 0 {right + 10} {bottom + 30}" role="img" aria-label="Memory over the trace">',
        f'<polygon fill="#7fb0e3" points="{_LEFT},{bottom} {_points(levels, top)} {right},{bottom}"/>',
    ]
    for quarter in range(5):
        y = bottom - _HEIGHT * quarter / 4
        parts.append(f'<path d="M{_LEFT} {y}H{right}" stroke="#1c2430" stroke-opacity=".15"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{format_bytes(top * quarter // 4)}</text>')
    parts += [
        f'<polyline fill="none" stroke="#c2570c" stroke-width="2" points="{_points(reserved, top)}"/>',
        f'<text x="{_LEFT}" y="16"><tspan fill="#2a6db5">&#9632; {name}</tspan>',
        '<tspan dx="16" fill="#c2570c">&#9472; reserved</tspan></text>',
        f'<text x="{_LEFT}" y="{bottom + 20}">0</text>',
        f'<text x="{right}" y="{bottom + 20}" text-anchor="end">{events:,} events</text></svg>',
    ]
    return "\n".join(parts)


def advice(text: str) -> str:
    return f'<p class="advice">{escape(text)}</p>'


def table(content: Table, style: str = "figures") -> str:
    def row(cells: tuple[str, ...], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    rows = "".join(row(cells, "td") for cells in content.rows)
    return f'<h3>{escape(content.title)}</h3>\n<table class="{style}">\n{row(content.header, "th")}{rows}</table>'


def render(name: str, analyses: list[Analysis], conclusion: str) -> str:
    parts = [HEAD, f"<title>{escape(name)}</title>", f"<h1>{escape(name)}</h1>"]
    for analysis in analyses:
        parts += [f"<h2>Device {analysis.trace.device}</h2>", f"<p>{escape(summary_of(analysis))}</p>"]
        trace = analysis.trace
        parts += [timeline("requested", trace.requested, trace.reserved, len(trace.requested) - 1)]
        parts += map(table, tables_of(analysis))
    parts += [f"<p>{escape(METHOD)}</p>", advice(conclusion), "</html>\n"]
    return "\n".join(parts)
