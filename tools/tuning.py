"""From the benchmarks' trials of other settings to advice on what to change."""

import os
import shlex
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tables import Row, name_of, table

TRIAL = "/trial:"
# Runs of one schedule differ by a percent or two.
LEAST_GAIN = 0.03


@dataclass
class Trial:
    variable: str
    setting: str
    shares: list[float] = field(default_factory=list)
    """Each changed workload's time, as a share of its time without the setting."""

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(self.shares)


def trials_in(rows: Iterable[Row]) -> list[Trial]:
    """Leaves out a setting under which any workload failed."""
    named = {name_of(row): row for row in rows}
    failed = {
        name.partition(TRIAL)[2]
        for name, row in named.items()
        if TRIAL in name and "error_message" in row
    }
    trials: dict[tuple[str, str], Trial] = {}
    for name, row in named.items():
        workload, _, setting = name.partition(TRIAL)
        if setting and setting not in failed and "copy_ratio" in named.get(workload, {}):
            key = (row["label"], setting)
            share = row["real_time"] / named[workload]["real_time"]
            trials.setdefault(key, Trial(*key)).shares.append(share)
    return list(trials.values())


def advice_from(trials: Iterable[Trial]) -> list[str]:
    """Shell commands that make the best setting of each threshold, where it gains.

    They keep the settings that the trials ran under.
    """
    settings: dict[str, dict[str, str]] = {}
    for trial in sorted(trials, key=lambda trial: trial.mean):
        if trial.mean <= 1 - LEAST_GAIN:
            threshold = trial.setting.partition("=")[0]
            settings.setdefault(trial.variable, {}).setdefault(threshold, trial.setting)
    commands = []
    for variable, chosen in sorted(settings.items()):
        value = ",".join(filter(None, (os.environ.get(variable), *chosen.values())))
        commands.append(f"export {variable}={shlex.quote(value)}")
    return commands


def tuning_section(trials: list[Trial], has_failures: bool) -> Iterator[str]:
    if not trials:
        yield "No other setting was timed, so there is nothing to change.\n"
        return
    yield (
        "Each setting was tried alone, on the workloads whose schedules it changes. The figures"
        " are their times, as shares of those without it.\n"
    )
    lines = (
        [
            trial.variable,
            trial.setting,
            str(len(trial.shares)),
            *(f"{share:.2f}" for share in (trial.mean, min(trial.shares), max(trial.shares))),
        ]
        for trial in trials
    )
    header = ["Variable", "Setting", "Workloads", "Geometric mean", "Best", "Worst"]
    yield from table(header, lines, words=2)
    if has_failures:
        yield "Change nothing until the failures above are explained.\n"
    elif advice := advice_from(trials):
        yield "Make these settings wherever the library runs on this GPU:\n"
        yield from ("```sh", *advice, "```\n")
    else:
        yield f"None of them gains {LEAST_GAIN:.0%}, so there is nothing to change.\n"
