"""Writes the docs' tables and their chart from the run that benchmarks/results holds.

A page marks a table's place with a line `<!-- table: TITLE -->`, and its end with `<!-- end -->`.
"""

import argparse
import csv
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median

from chart import Match, chart
from tables import (
    OURS,
    Row,
    Variants,
    Workloads,
    by_section,
    figure,
    ratios_in,
    section_table,
    table,
)

PAGES = ("README.md", "docs/performance.md")
CHART = "docs/copy-ratios.svg"
CHART_COLUMNS = (
    ("Reduction", "Quantization"),
    ("Batchnorm, inference", "Batchnorm, training", "Batchnorm, backward"),
)
# These sections have peers too.
UNCHARTED = ("Reduction, statistics and bytes", "Batchnorm, awkward tensors")
# A run that broke off would hide the workloads that it did not reach.
PEERS_WORKLOADS = 91
LIBRARIES = {"cudnn": "cuDNN", "cub": "CUB"}
FRAMEWORKS = {"eager": "PyTorch", "compiled": "torch.compile", "sglang": "SGLang"}
BATCHES = ("128", "32")


def records(path: Path, key_cells: int = 1) -> dict[str, dict[str, str]]:
    """A CSV file's rows, by their first cells."""
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    if any(None in row.values() for row in rows):
        raise ValueError(f"{path} has a row that is cut short")
    return {",".join(list(row.values())[:key_cells]): row for row in rows}


def with_peers(variants: Variants, from_python: dict[str, str] | None) -> Variants:
    """Ours, and the peers that took the problem. All are set against the same copy."""
    ours = variants[OURS]
    if "copy_ratio" not in ours:
        raise ValueError(f"{ours['name']} was not timed: {ours.get('error_message')}")
    named = {OURS: ours}
    if from_python is not None:
        if from_python["disagreeing"]:
            raise ValueError(f"{from_python['workload']}: the peers' outputs disagree with ours")
        scale = float(from_python["copy_us"]) / ours["copy_us"]
        for column, name in FRAMEWORKS.items():
            if from_python[column]:
                named[name] = {"copy_ratio": float(from_python[column]) * scale}
    for variant, row in variants.items():
        if variant != OURS:
            named[LIBRARIES.get(variant, variant)] = row | {"label": "†" if "label" in row else ""}
    return named


def matches_in(workloads: Workloads) -> list[Match]:
    """The workloads that PyTorch ran too."""
    matches = []
    for name, variants in workloads.items():
        if "PyTorch" in variants:
            ratios = ratios_in(variants)
            ours = ratios[OURS]
            peers = {peer: ratios[peer] for peer in ratios if peer != OURS}
            best = min(peers, key=peers.__getitem__)
            matches.append(Match(re.sub("^bn_[a-z]+_", "", name), ours, best, peers[best]))
    return matches


def summary_table(columns: list[dict[str, list[Match]]]) -> Iterator[str]:
    lines = []
    for title, matches in (section for column in columns for section in column.items()):
        ours = [match.ours for match in matches]
        ratios = (
            min(ours),
            geometric_mean(ours),
            max(ours),
            geometric_mean(m.theirs for m in matches),
        )
        lags = [m.ours / m.theirs - 1 for m in matches if m.theirs < m.ours]
        lost = f"{len(lags)}, by up to {max(lags):.1%}" if lags else "0"
        lines.append([f"{title} ({len(matches)})", *map(figure, ratios), lost])
    header = ["Workloads", "Best", "Geometric mean", "Worst", "The best peer's mean", "We lose"]
    return table(header, lines)


def planning_table(sections: dict[str, Workloads]) -> Iterator[str]:
    lines = []
    for title in (title for column in CHART_COLUMNS for title in column):
        times = sorted(variants[OURS]["plan_us"] for variants in sections[title].values())
        lines.append([title, f"{times[0]:.1f}", f"{median(times):.1f}", f"{times[-1]:.1f}"])
    return table(["make_plan, µs", "Least", "Median", "Most"], lines)


def steps_table(path: Path, without: str, with_fuse: str) -> Iterator[str]:
    """Compares two variants of networks.py, for each network in its output."""
    runs = records(path, key_cells=3)
    networks = dict.fromkeys(run["network"] for run in runs.values())
    lines = [[network] for network in networks]
    means = ["Geometric mean"]
    header = ["Training step"]
    for batch in BATCHES:
        speedups = []
        for line in lines:
            before, after = (
                float(runs[f"{line[0]},{batch},{v}"]["step_ms"]) for v in (without, with_fuse)
            )
            speedups.append(before / after)
            line += [f"{before:.1f}", f"{after:.1f} ({speedups[-1]:.2f}x)"]
        means += ["", f"{geometric_mean(speedups):.2f}x"]
        header += [f"Batch {batch}, {without}, ms", "With fuse"]
    return table(header, lines + [means] * (len(lines) > 1))


def calls_table(path: Path) -> Iterator[str]:
    calls = records(path)
    unit = float(calls["torch.sum"]["repeated_us"])
    lines = []
    for name, call in calls.items():
        times = (float(call[column]) for column in ("repeated_us", "new_shape_us"))
        lines.append([name, *(f"{time:.1f} ({time / unit:.2f}x)" for time in times)])
    return table(["Call", "A shape that repeats, µs", "A new shape, µs"], lines)


def folders_table(path: Path) -> Iterator[str]:
    runs = records(path, key_cells=2)
    whole, tenth = dict.fromkeys(run["gigabytes"] for run in runs.values())
    copy = float(runs[f"{whole},cp"]["seconds"])
    lines = []
    for command in dict.fromkeys(run["command"] for run in runs.values()):
        run, small = runs[f"{whole},{command}"], runs[f"{tenth},{command}"]
        ratio = figure(float(run["seconds"]) / copy)
        memory = run["resident_gigabytes"]
        lines.append([command, run["seconds"], ratio, memory, small["seconds"]])
    header = [f"{whole} GB, seconds", "Over the copy", "Host memory, GB", f"{tenth} GB, seconds"]
    return table(["Command", *header], lines)


def quality_table(path: Path) -> Iterator[str]:
    runs = records(path, key_cells=2)
    lines = [["The original", runs.pop("none,none")["perplexity"], "", "", "", ""]]
    for format in dict.fromkeys(run["format"] for run in runs.values()):
        ours, theirs = runs[f"{format},ours"], runs[f"{format},compressed-tensors"]
        cells = (run[column] for column in ("perplexity", "kl") for run in (ours, theirs))
        lines.append([format, *cells, figure(float(ours["kl"]) / float(theirs["kl"]))])
    header = [
        "Format",
        "Perplexity",
        "The peer's",
        "KL divergence",
        "The peer's",
        "Ours over theirs",
    ]
    return table(header, lines)


def filled(page: Path, tables: dict[str, str]) -> str:
    def fill(place: re.Match[str]) -> str:
        if place["title"] not in tables:
            raise ValueError(f"{page} asks for the table '{place['title']}', but the run has none")
        return f"<!-- table: {place['title']} -->\n\n{tables[place['title']]}\n<!-- end -->"

    pattern = r"<!-- table: (?P<title>[^\n]*) -->\n(\n|\|[^\n]*\n)*<!-- end -->"
    text, count = re.subn(pattern, fill, page.read_text(encoding="utf-8"))
    if count != text.count("<!-- table:"):
        raise ValueError(f"{page} has more than a table between a table's mark and its end")
    return text


def outputs(root: Path) -> dict[Path, str]:
    results = root / "benchmarks/results"
    run: Row = json.loads((results / "benchmarks.json").read_text())
    from_python = records(results / "peers.csv")
    if len(from_python) != PEERS_WORKLOADS:
        raise ValueError(f"peers.csv has {len(from_python)} of the {PEERS_WORKLOADS} workloads")
    sections = by_section(run["benchmarks"])
    for title in (*(title for column in CHART_COLUMNS for title in column), *UNCHARTED):
        workloads = sections[title]
        sections[title] = {n: with_peers(workloads[n], from_python.get(n)) for n in workloads}

    if absent := set(from_python).difference(*sections.values()):
        raise ValueError(f"benchmarks.json lacks {', '.join(sorted(absent))}")

    columns = [{title: matches_in(sections[title]) for title in column} for column in CHART_COLUMNS]
    lines = {title: section_table(title, workloads) for title, workloads in sections.items()}
    lines |= {
        "Summary": summary_table(columns),
        "Planning": planning_table(sections),
        "Networks": steps_table(results / "networks.csv", "eager", "fused"),
        "Compiled": steps_table(results / "compiled.csv", "compiled", "fused_compiled"),
        "Calls": calls_table(results / "calls.csv"),
        "Model folders": folders_table(results / "folders.csv"),
        "Model quality": quality_table(results / "quality.csv"),
    }
    tables = {title: "\n".join(text) for title, text in lines.items()}
    heading = f"Time over that of a plain copy, on an {run['context']['device']}. Less is better."
    pages = {root / page: filled(root / page, tables) for page in PAGES}
    return pages | {root / CHART: chart(heading, columns)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev publish", description=__doc__)
    parser.add_argument("--root", type=Path, default=Path(__file__).parents[1], help="the project")
    parser.add_argument("--check", action="store_true", help="only fail if a file would change")
    options = parser.parse_args()
    try:
        texts = outputs(options.root)
    except KeyError as missing:
        parser.error(f"the run has no {missing}")
    except (OSError, ValueError) as error:
        parser.error(str(error))

    stale = [p for p, text in texts.items() if not p.is_file() or p.read_bytes() != text.encode()]
    for path in stale:
        print(f"{path} is out of date" if options.check else path)
        if not options.check:
            staged = path.with_name(f".{path.name}.new")
            try:
                staged.write_bytes(texts[path].encode())
                staged.replace(path)
            finally:
                staged.unlink(missing_ok=True)
    return 1 if options.check and stale else 0


if __name__ == "__main__":
    sys.exit(main())
