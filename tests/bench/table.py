"""The results as text."""

from typing import Any, Dict, List, Optional

from measure import Result

SCALES = {
    "s": ((1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")),
    "B": ((1 << 20, "MiB"), (1 << 10, "KiB"), (1, "B")),
}


def amount(value: float, unit: str, sign: str = "") -> str:
    scales = SCALES[unit]
    scale, name = next((pair for pair in scales if abs(value) >= pair[0]), scales[-1])
    digits = 0 if abs(value) >= 100 * scale or name == "B" else 2
    return f"{value / scale:{sign}.{digits}f} {name}"


def side_text(result: Result, label: str) -> str:
    median = result["sides"][label]["median"]
    if result["metric"] == "rate":
        return f"{result['bytes'] / median / 1e9:.1f} GB/s"
    return amount(median, result["unit"])


def figure_text(result: Result, value: float) -> str:
    if result["metric"] == "extra":
        return amount(value, result["unit"], "+")
    return f"{value:.3f}x"


def target_text(result: Result) -> str:
    if result["target"] is None:
        return ""
    return (">= " if result["metric"] == "rate" else "<= ") + figure_text(result, result["target"])


def cells(result: Result) -> List[str]:
    if result["verdict"] == "skipped":
        return [result["name"], "", "", "", "", "", "skipped", result["reason"]]
    baseline, figure = result["baseline"], result["figure"]
    others = [label for label in result["sides"] if label not in ("shim", baseline)]
    return [
        result["name"],
        side_text(result, "shim"),
        f"{side_text(result, baseline)} {baseline}" if baseline else "",
        figure_text(result, figure["median"]) if figure else "",
        " to ".join(figure_text(result, figure[key]) for key in ("q1", "q3")) if figure else "",
        target_text(result),
        result["verdict"] if result["target"] is not None else "",
        ", ".join(f"{side_text(result, label)} {label}" for label in others),
    ]


def count_cells(count: Result) -> List[str]:
    sizes = [
        amount(count[key], "B") for key in ("bytes", "pinned_bytes_read", "pinned_bytes_written")
    ]
    rates = [f"{count[key]:.2f}" for key in ("sweeps", "block_reuses")]
    if count["target"] is None:
        return [count["name"], *sizes, *rates, "", ""]
    verdict = "met" if count["pinned_bytes_read"] <= count["target"] else "missed"
    return [count["name"], *sizes, *rates, "<= " + amount(count["target"], "B"), verdict]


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
    if run["rows"]:
        heading = ["case", "shim", "baseline", "median", "quartiles", "target", "verdict", "also"]
        parts.append(columns(heading, [cells(result) for result in run["rows"]]))
    if run["pinned_reads"]:
        heading = ["per operation", "buffer", "pinned read", "pinned written", "sweeps", "reuses"]
        heading += ["target", "verdict"]
        parts.append(columns(heading, [count_cells(count) for count in run["pinned_reads"]]))
    parts.append(f"All data checked. Alias route: {run['alias_route']}. {run['seconds']:.0f} s.")
    return "\n\n".join(parts)
