"""Results as Markdown tables."""

import re

from tests.bench import targets
from tests.bench.results import number
from tests.bench.rig import DELAY_LIMIT_MS
from tests.bench.targets import DETAILS, LIMITS, NAMES, ROWS

_SECTION = re.compile(r"(<!-- results -->\n).*(<!-- /results -->)", re.DOTALL)
_NOTABLE_PCT = 15


def markdown(results, chart):
    sections = {
        "Side by side": _side_by_side(results, ROWS),
        "Against the targets": _ratios(results),
        "Runwire at scale": _limits(results),
        "Delay, and the cost of Redis and of the load": _side_by_side(results, DETAILS),
        "Routes and dialects": _stream_costs(results),
        "Ten times the input": _growth(results),
        "Steps that other programs disturbed": _disturbed(results),
        "Steps that failed": _failures(results),
    }
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    commands = " and ".join(f"`{command}`" for command in results.commands)
    return "\n\n".join(
        [
            f"Measured on {results.date} with {commands}.\n{results.hardware}. {versions}.",
            "A cell is the median of the repeats, with the lowest and the highest in brackets.",
            f"![The side-by-side table as bar charts]({chart})",
            *(f"### {title}\n\n{table}" for title, table in sections.items() if table),
        ]
    )


def publish(text, page):
    """Replace the marked section of a page."""
    page.write_text(_SECTION.sub(lambda found: f"{found[1]}{text}\n{found[2]}", page.read_text()))


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if rows else ""


def _cell(results, *key):
    if not (values := results.values(*key)):
        return ""
    spread = f" ({number(min(values))} to {number(max(values))})" if len(values) > 1 else ""
    return f"{results.qualifier(*key)}{number(results.median(*key))}{spread}"


def _verdict(value, bound, more_is_better=False):
    wanted = f"{'at least' if more_is_better else 'at most'} {number(bound)}"
    return [wanted, "met" if targets.meets(value, bound, more_is_better) else "**short**"]


def _side_by_side(results, rows):
    cells = {
        relay: [_cell(results, row.workload, relay, row.figure) for row in rows] for relay in NAMES
    }
    cells = {relay: column for relay, column in cells.items() if any(column)}
    lines = zip([row.title for row in rows], *cells.values(), strict=True)
    return _table(["", *map(NAMES.get, cells)], [line for line in lines if any(line[1:])])


def _ratios(results):
    rows = [_ratio(results, row, target) for row in ROWS for target in row.targets]
    header = ["", "Ratio of", "Measured", "Kind", "Wanted", "Result"]
    return _table(header, [row for row in rows if row])


def _ratio(results, row, target):
    ours = results.median(row.workload, target.subject, row.figure)
    theirs = {peer: results.median(row.workload, peer, row.figure) for peer in target.peers}
    if ours is None or not all(theirs.values()):
        return None
    best = (max if row.more_is_better else min)(theirs, key=theirs.get)
    ratio = ours / theirs[best]
    qualifier = results.qualifier(row.workload, target.subject, row.figure)
    wanted, result = _verdict(ratio, target.ratio, row.more_is_better)
    if any(results.qualifier(row.workload, peer, row.figure) for peer in target.peers):
        qualifier, result = "", "unknown: the generator limited a peer"
    return [
        row.title,
        f"{NAMES[target.subject]} to {NAMES[best]}",
        f"{qualifier}{ratio:.2f}",
        "aim" if target.aim else "target",
        wanted,
        result,
    ]


def _limits(results):
    rows = []
    for limit in LIMITS:
        key = (limit.workload, "runwire")
        if (value := results.median(*key, limit.figure)) is None:
            continue
        shown = _cell(results, *key, limit.figure)
        if limit.over:
            value /= results.median(*key, limit.over)
            shown = f"{value:.2f}: {shown} µs over {_cell(results, *key, limit.over)} µs"
        rows.append([limit.title, shown, *_verdict(value, limit.bound, limit.more_is_better)])
    return _table(["", "Measured", "Wanted", "Result"], rows)


def _stream_costs(results):
    rows = []
    for feature in results.subjects("features"):
        if cost := results.median("features", feature, "cpu_us"):
            against = ["", "", ""]
            if native := results.median("features", feature, "native_cpu_us"):
                against = [f"{cost / native:.2f}", *_verdict(cost / native, targets.ROUTE_COST)]
            rows.append([feature, _cell(results, "features", feature, "cpu_us"), *against])
    return _table(["", "CPU per event (µs)", "Ratio to the native API", "Wanted", "Result"], rows)


def _growth(results):
    rows = []
    names = ("size", "small_ms", "large_ms", "small_mb", "large_mb", "holdup_ms")
    for feature in results.subjects("features"):
        size, small_ms, large_ms, small_mb, large_mb, holdup = (
            results.median("features", feature, name) for name in names
        )
        if size is None:
            continue
        # Below a millisecond or a megabyte, a single sample is mostly noise.
        faults = {
            "time": large_ms > targets.TENFOLD * max(small_ms, 1),
            "memory": large_mb > targets.TENFOLD * max(small_mb, 1),
            "hold-up": (holdup or 0) > DELAY_LIMIT_MS,
        }
        short = ", ".join(name for name, failed in faults.items() if failed)
        rows.append(
            [
                feature,
                f"{size:,.0f} / {size * 10:,.0f}",
                f"{number(small_ms)} / {number(large_ms)}",
                f"{small_mb:.1f} / {large_mb:.1f}",
                "" if holdup is None else number(holdup),
                f"**short**: {short}" if short else "met",
            ]
        )
    return _table(["", "Size", "Time (ms)", "Memory (MB)", "Longest hold-up (ms)", "Result"], rows)


def _disturbed(results):
    rows = [
        [sample["workload"], sample["subject"], f"{taken}%"]
        for sample in results.samples
        if (taken := sample.get("figures", {}).get("others_pct", 0)) > _NOTABLE_PCT
    ]
    return _table(["Workload", "Subject", "Share of the relay's core taken, in one repeat"], rows)


def _failures(results):
    rows = [[s["workload"], s["subject"], s["error"].partition(":")[0]] for s in results.failures()]
    return _table(["Workload", "Subject", "Error (the whole text is in results.json)"], rows)
