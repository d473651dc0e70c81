"""The results as text."""

from typing import Any, Dict, List, Optional

from measure import Result

HEADING = "case,shim,baseline,median,quartiles,target,verdict,pinned read,also"
SCALES = {
    "s": ((1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")),
    "B": ((1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")),
    "core": ((0.01, "%"),),
    "": ((1, ""),),
}


def amount(value: float, unit: str, sign: str = "") -> str:
    scales = SCALES[unit]
    scale, name = next((pair for pair in scales if abs(value) >= pair[0]), scales[-1])
    digits = 0 if abs(value) >= 100 * scale or name in ("B", "%", "") else 2
    return f"{value / scale:{sign}.{digits}f} {name}".strip().replace(" %", "%")


def side_text(result: Result, label: str) -> str:
    return amount(result["sides"][label]["median"], result["unit"])


def figure_text(result: Result, value: float) -> str:
    if result["metric"] == "ratio":
        return f"{value:.2f}x"
    return amount(value, result["unit"], "+" if result["metric"] == "extra" else "")


def cells(result: Result) -> List[str]:
    """Under HEADING."""
    if "sides" not in result:
        return [result["name"], "", "", "", "", "", result["verdict"], "", ""]
    baseline, figure, target = result["baseline"], result["figure"], result["target"]
    others = [label for label in result["sides"] if label not in ("shim", baseline)]
    read = result["pinned_bytes_read"]
    return [
        result["name"],
        side_text(result, "shim"),
        f"{side_text(result, baseline)} {baseline}" if baseline else "",
        figure_text(result, figure["median"]) if figure else "",
        " to ".join(figure_text(result, figure[key]) for key in ("q1", "q3")) if figure else "",
        "" if target is None else "<= " + figure_text(result, target),
        "" if target is None else result["verdict"],
        "" if read is None else amount(read, "B"),
        ", ".join(f"{side_text(result, label)} {label}" for label in others),
    ]


def columns(heading: List[str], lines: List[List[str]]) -> str:
    lines = [heading, *lines]
    widths = [max(len(cell) for cell in column) for column in zip(*lines)]
    return "\n".join(
        "  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip() for line in lines
    )


def provenance(machine: Dict[str, Any]) -> str:
    """Which hardware the figures come from, and which they do not."""
    gpu: Optional[Dict[str, Any]] = machine["gpu"]
    host = f"{machine['architecture']}, {machine['cores']} cores"
    if not gpu:
        return f"{host}, no GPU ({machine['no_gpu_reason']})"
    if machine["simulated"]:
        return f"{host}, the simulated driver: its times say nothing about any GPU"
    version = gpu["driver_version"]
    text = f"{gpu['name']}, CUDA {version // 1000}.{version % 1000 // 10}, {host}"
    return text + (", under board models: not a Jetson" if machine["board_models"] else "")


def render(run: Dict[str, Any]) -> str:
    parts = [provenance(run["machine"])]
    if run["quick"]:
        parts.append("A quick run has too few rounds for its verdicts to count.")
    parts.append(columns(HEADING.split(","), [cells(result) for result in run["rows"]]))
    reasons = [f"{row['name']}: {row['reason']}" for row in run["rows"] if "reason" in row]
    parts.append("\n".join(reasons))
    parts.append(f"The data of every measured row was checked. {run['seconds']:.0f} s.")
    return "\n\n".join(filter(None, parts))
