"""The workloads as one SVG chart: the shim's time beside native's and the hand ports'."""

from typing import Any, Dict, Iterator, List, Tuple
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
    "legion/dense": "A step of Legion: upload a tile, run a task, download it",
    "resnet/heap": "ResNet-50 reads 1080p heap frames in place",
    "cameras/default": "A frame of one of four cameras, read in place from shared memory",
    "cameras/reach-arguments": "The same with --reach arguments",
    "temporaries/6M": "Numba maps two fresh arrays of 6 MB round one kernel",
}


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'


def panels(rows: List[Result]) -> Iterator[Tuple[str, Result]]:
    return ((TITLES[row["name"]], row) for row in rows if row["name"] in TITLES and "sides" in row)


def bars(row: Result) -> List[str]:
    return [label for label in ("native", "shim", *PORTS) if label in row["sides"]]


def draw_panel(top: int, title: str, row: Result) -> Iterator[str]:
    scale = LONGEST_BAR / max(row["sides"][label]["q3"] for label in bars(row))
    yield text(16, top, title, 'font-weight="bold"')
    for index, label in enumerate(bars(row)):
        side = row["sides"][label]
        y = top + 8 + index * BAR_HEIGHT
        first, third = LEFT + side["q1"] * scale, LEFT + side["q3"] * scale
        yield text(LEFT - 8, y + 11, label, 'text-anchor="end"')
        yield (
            f'<rect x="{LEFT}" y="{y}" width="{side["median"] * scale:.1f}" height="13" '
            f'fill="{COLOURS.get(label, OTHER_COLOUR)}"/>'
        )
        yield f'<path d="M{first:.1f} {y + 6.5}H{third:.1f}" stroke="#e08000" stroke-width="2"/>'
        yield text(third + 6, y + 11, side_text(row, label))


def render(run: Dict[str, Any]) -> str:
    body = [
        text(16, 26, "Time for one step: shorter is better", 'font-size="16"'),
        text(16, 46, provenance(run["machine"]), 'fill="#555"'),
        text(
            16,
            62,
            "Medians, with quartiles in orange. Each panel has its own scale.",
            'fill="#555"',
        ),
    ]
    top = 92
    for title, row in panels(run["rows"]):
        body.extend(draw_panel(top, title, row))
        top += 36 + BAR_HEIGHT * len(bars(row))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {top - 12}" '
            f'width="{WIDTH}" font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *body,
            "</svg>\n",
        ]
    )
