"""The results as one SVG chart: the shim's time beside native's and the hand ports'."""

from typing import Any, Dict, Iterator, List
from xml.sax.saxutils import escape

from cases import PORTS
from measure import Result
from table import provenance, side_text

WIDTH = 820
LEFT = 130
LONGEST_BAR = 590
BAR_HEIGHT = 17
COLOURS = {"shim": "#0b6fb8", "native": "#4d4d4d"}
OTHER_COLOUR = "#b5b5b5"
TITLES = {
    "kernel": "A kernel updates {size} in place, and the host waits",
    "frame": "A kernel updates {size} that is wholly mirrored",
    "upload": "Upload of {size}",
    "download": "Download of {size}",
}


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'


def panels(rows: List[Result]) -> Dict[str, List[Result]]:
    """The rows that have hand ports, at the size of the first of them, by what they do."""
    drawn = [row for row in rows if row["name"].split("/")[0] in TITLES and "sides" in row]
    found: Dict[str, List[Result]] = {}
    for row in drawn:
        if row["bytes"] == drawn[0]["bytes"]:
            title = TITLES[row["name"].split("/")[0]].format(size=f"{row['bytes'] >> 20} MiB")
            found.setdefault(title, []).append(row)
    return found


def bars(rows: List[Result]) -> Dict[str, Any]:
    """For each bar's caption, the row and the side that it shows."""
    found = {"shim: " + row["name"].split("/")[1]: (row, "shim") for row in rows}
    for label in ("native", *PORTS):
        for row in rows:
            if label in row["sides"]:
                found[label] = (row, label)
    return found


def draw_panel(top: int, title: str, rows: List[Result]) -> Iterator[str]:
    shown = bars(rows)
    scale = LONGEST_BAR / max(row["sides"][label]["q3"] for row, label in shown.values())
    yield text(16, top, title, 'font-weight="bold"')
    for index, (caption, (row, label)) in enumerate(shown.items()):
        side = row["sides"][label]
        y = top + 8 + index * BAR_HEIGHT
        first, third = LEFT + side["q1"] * scale, LEFT + side["q3"] * scale
        yield text(LEFT - 8, y + 11, caption, 'text-anchor="end"')
        yield (
            f'<rect x="{LEFT}" y="{y}" width="{side["median"] * scale:.1f}" height="13" '
            f'fill="{COLOURS.get(label, OTHER_COLOUR)}"/>'
        )
        yield f'<path d="M{first:.1f} {y + 6.5}H{third:.1f}" stroke="#e08000" stroke-width="2"/>'
        yield text(third + 6, y + 11, side_text(row, label))


def render(run: Dict[str, Any]) -> str:
    body = [
        text(16, 26, "Time for one operation: shorter is better", 'font-size="16"'),
        text(16, 46, provenance(run["machine"]), 'fill="#555"'),
        text(
            16,
            62,
            "Medians, with quartiles in orange. Each panel has its own scale.",
            'fill="#555"',
        ),
    ]
    top = 92
    for title, rows in panels(run["rows"]).items():
        body.extend(draw_panel(top, title, rows))
        top += 36 + BAR_HEIGHT * len(bars(rows))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {top - 12}" '
            f'width="{WIDTH}" font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *body,
            "</svg>\n",
        ]
    )
