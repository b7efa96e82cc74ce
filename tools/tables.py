"""Google Benchmark's rows as Markdown tables."""

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Row = dict[str, Any]
# A workload's rows, by what follows its name: a peer, a number in a sweep, or nothing for ours.
Variants = dict[str, Row]
Workloads = dict[str, Variants]

OURS = ""

# A workload belongs to the first that matches its name.
SECTIONS = {
    "Batchnorm, inference": "bn_inference_",
    "Batchnorm, training": "bn_training_",
    "Batchnorm, backward": "bn_backward_",
    "Batchnorm, awkward tensors": "bn_awkward_",
    "Quantization": "mx|nvfp4|fp8|int8|dequantize|(add_)?rms_norm|layer_norm|silu_mul",
    "Model widths": "widths$",
    "Random shapes": ".*_sweep$",
    "The host's time": "miopen_|bn_new_shapes",
    "Reduction, statistics and bytes": "matrix_",
    "Reduction": "",
}


class Bold(str):
    """A cell that stands out."""


def plain(text: str) -> str:
    """As one line that Markdown shows as it is."""
    return re.sub(r"([\\`*|<>\[\]#&~]|\b_|_\b)", r"\\\1", " ".join(text.split()))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], words: int = 1) -> Iterator[str]:
    """The first `words` columns align left, and the figures after them align right."""
    yield "| " + " | ".join(header) + " |"
    yield "|" + "---|" * words + "--:|" * (len(header) - words)
    for row in rows:
        cells = [f"**{plain(cell)}**" if isinstance(cell, Bold) else plain(cell) for cell in row]
        yield "| " + " | ".join(cells) + " |"
    yield ""


def name_of(row: Row) -> str:
    return re.sub(r"/iterations:\d+|/manual_time", "", row["name"])


def by_section(rows: Iterable[Row]) -> dict[str, Workloads]:
    sections: dict[str, Workloads] = {}
    for row in rows:
        name, _, variant = name_of(row).partition("/")
        title = next(title for title, pattern in SECTIONS.items() if re.match(pattern, name))
        sections.setdefault(title, {}).setdefault(name, {})[variant] = row
    return sections


def ratios_in(variants: Variants) -> dict[str, float]:
    """Of those that were timed."""
    return {name: row["copy_ratio"] for name, row in variants.items() if "copy_ratio" in row}


def figure(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 10 else f"{ratio:,.0f}"


def _cell(variants: Variants, name: str) -> str:
    row, ratios = variants.get(name, {}), ratios_in(variants)
    if name not in ratios:
        return str(row.get("error_message", ""))
    # Our own label is the shape, and a peer's is a remark.
    text = f"{figure(ratios[name])} {row.get('label', '') if name != OURS else ''}"
    return Bold(text) if ratios[name] < ratios.get(OURS, 0) else text


def workload_table(workloads: Workloads) -> Iterator[str]:
    """A ratio that is better than ours is bold."""
    others = list(dict.fromkeys(n for rows in workloads.values() for n in rows if n != OURS))
    timed = {name: rows[OURS] for name, rows in workloads.items() if OURS in ratios_in(rows)}
    lines = []
    for name, variants in workloads.items():
        time = f"{timed[name]['real_time']:.1f}" if name in timed else ""
        shape = timed.get(name, {}).get("label", "")
        lines.append([name, shape, time, *(_cell(variants, column) for column in (OURS, *others))])
    if timed:
        mean = statistics.geometric_mean(row["copy_ratio"] for row in timed.values())
        title = f"Geometric mean of {len(timed)}"
        lines.append([title, "", "", figure(mean), *[""] * len(others)])
    yield from table(["Workload", "Input", "Microseconds", "Copy ratio", *others], lines, words=2)


def _sweep_line(name: str, problems: Variants) -> list[str]:
    ratios = sorted(ratios_in(problems).values())
    shares = [figure(ratios[-(-len(ratios) * p // 100) - 1]) for p in (50, 95, 100) if ratios]
    return [name, f"{len(ratios)} of {len(problems)}", *(shares or [""] * 3)]


def sweep_table(sweeps: Workloads) -> Iterator[str]:
    header = ["Sweep", "Timed", "Median", "95th percentile", "Worst"]
    yield from table(header, (_sweep_line(name, problems) for name, problems in sweeps.items()))


def widths_table(problems: Variants) -> Iterator[str]:
    """Each variant is named `producer,format,width`."""
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for name in problems:
        producer, format, width = name.split(",")
        row = problems[name]
        text = figure(row["copy_ratio"]) if "copy_ratio" in row else row.get("error_message", "")
        cells.setdefault((producer, format), {})[width] = text
    widths = sorted({width for line in cells.values() for width in line}, key=int)
    lines = ([*form, *(line.get(width, "") for width in widths)] for form, line in cells.items())
    return table(["Producer", "Format", *widths], lines, words=2)


_MIOPEN_CALLS = {
    "miopen_call": "miopenReduceTensor",
    "miopen_batchnorm_call": "miopenBatchNormalizationForwardTraining",
}


def _host_lines(benchmarks: Workloads) -> Iterator[list[str]]:
    def line(what: str, row: Row, counter: str, unit: str = "µs") -> list[str]:
        return [what, f"{row[counter]:.{1 if unit == 'µs' else 0}f} {unit}"]

    for name, variants in benchmarks.items():
        for row in variants.values():
            if "error_message" in row:
                yield [name, row["error_message"]]
            elif name in _MIOPEN_CALLS:
                what = f"{_MIOPEN_CALLS[name]} beyond a ready plan (threads: {row['threads']})"
                yield line(what, row, "extra_us")
                yield line("The same, with fresh descriptors each time", row, "extra_fresh_us")
            elif name == "miopen_million_shapes":
                yield line("A shape that is new to MIOpen's API", row, "real_time")
                yield line("The heap over the first 1,000 of those", row, "first_heap_kib", "KiB")
                yield line("The heap over the last 1,000", row, "last_heap_kib", "KiB")
            else:
                yield line("A batchnorm of a new shape, planned and run", row, "real_time")
                yield line("The same shape again", row, "repeat_us")


def section_table(title: str, workloads: Workloads) -> Iterator[str]:
    if title == "The host's time":
        return table(["What", "Takes"], _host_lines(workloads))
    if title == "Model widths":
        return widths_table(workloads["widths"])
    return sweep_table(workloads) if title == "Random shapes" else workload_table(workloads)
