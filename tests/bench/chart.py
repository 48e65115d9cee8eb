"""The side-by-side table as an SVG: a panel of bars for each row."""

from html import escape

from tests.bench.results import number
from tests.bench.targets import NAMES, ROWS

PANEL, LABELS, BARS, LINE, HEADING = 440, 125, 210, 20, 56
STYLE = """text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 13px; font-weight: 600 } .note { fill: #656d76 } .name { text-anchor: end }
.ours { fill: #0969da } .peer { fill: #afb8c1 } line { stroke: #1f2328 }"""


def svg(results):
    panels = [panel for row in ROWS if (panel := _panel(results, row))]
    parts, top = [], 0
    for pair in (panels[at : at + 2] for at in range(0, len(panels), 2)):
        for column, (_, body) in enumerate(pair):
            parts.append(f'<g transform="translate({column * PANEL} {top})">\n{body}\n</g>')
        top += max(height for height, _ in pair)
    size = f'width="{2 * PANEL}" height="{top + LINE}"'
    frame = f'<style>{STYLE}</style>\n<rect {size} fill="#fff"/>'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', frame, *parts, "</svg>\n"]
    )


def _panel(results, row):
    keys = [(row.workload, relay, row.figure) for relay in NAMES]
    keys = [key for key in keys if results.values(*key)]
    if not keys:
        return None
    keys.sort(key=lambda key: results.median(*key), reverse=row.more_is_better)
    scale = BARS / (max(max(results.values(*key)) for key in keys) or 1)
    better = "longer" if row.more_is_better else "shorter"
    lines = [
        f'<text class="title" x="16" y="28">{escape(row.title)}</text>',
        f'<text class="note" x="16" y="45">{better} is better; the line spans the repeats</text>',
        *(_bar(results, key, HEADING + at * LINE, scale) for at, key in enumerate(keys)),
    ]
    return HEADING + len(keys) * LINE, "\n".join(lines)


def _bar(results, key, y, scale):
    relay, median, values = key[1], results.median(*key), results.values(*key)
    low, high = (LABELS + max(0, value) * scale for value in (min(values), max(values)))
    kind = "ours" if relay.startswith("runwire") else "peer"
    label = results.qualifier(*key) + number(median)
    return (
        f'<text class="name" x="{LABELS - 8}" y="{y + 11}">{NAMES[relay]}</text>'
        f'<rect class="{kind}" x="{LABELS}" y="{y}" width="{max(0, median) * scale:.1f}" '
        f'height="14"/><line x1="{low:.1f}" x2="{high:.1f}" y1="{y + 7}" y2="{y + 7}"/>'
        f'<text x="{high + 6:.1f}" y="{y + 11}">{label}</text>'
    )
