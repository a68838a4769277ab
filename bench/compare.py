"""Times whole processes against each other, and prints a ratio beside its target."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Usage:
    """What one run of a process took, with the children that it waited for."""

    cpu_s: float
    wall_s: float
    peak_bytes: int
    output: str


def run(
    command: Command, variables: Mapping[str, str] | None = None, statuses: Sequence[int] = (0,)
) -> Usage:
    """Runs a command to its end. A run that fails measures nothing, so it raises."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, stdout=log, stderr=log, env={**os.environ, **(variables or {})}
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    if process.returncode not in statuses:
        words = " ".join(map(str, command))
        raise RuntimeError(f"{words} exited with {process.returncode}:\n{output}")
    # Linux starts a child's peak at its parent's size, so keep large data out of this process.
    return Usage(usage.ru_utime + usage.ru_stime, wall_s, usage.ru_maxrss * 1024, output)


def interleave[T](sides: Sequence[Callable[[], T]], rounds: int) -> list[list[T]]:
    """Each side's results. They take turns, so that a busy spell slows all of them alike."""
    results: list[list[T]] = [[] for _ in sides]
    for _ in range(rounds):
        for side, taken in zip(sides, results):
            taken.append(side())
    return results


def median(runs: Iterable[Usage]) -> Usage:
    """The median of each figure on its own, with the last run's output."""
    runs = list(runs)
    return Usage(
        statistics.median(each.cpu_s for each in runs),
        statistics.median(each.wall_s for each in runs),
        statistics.median_high(each.peak_bytes for each in runs),
        runs[-1].output,
    )


@dataclass(frozen=True)
class Row:
    """A measured ratio and its target. `detail` gives the figures that the ratio came from."""

    work: str
    ratio: float
    bound: Literal["at most", "at least", "within"]
    target: float
    detail: str

    @property
    def holds(self) -> bool:
        if self.bound == "within":
            return abs(self.ratio - 1) <= self.target
        return self.ratio <= self.target if self.bound == "at most" else self.ratio >= self.target


def report(rows: Iterable[Row]) -> bool:
    """Prints each row as it arrives, and returns whether all of them hold."""
    all_hold = True
    for row in rows:
        target = (
            f"{row.bound} {row.target:.0%}"
            if row.bound == "within"
            else f"{row.bound} {row.target:g}x"
        )
        mark = "holds " if row.holds else "MISSED"
        print(f"{mark} {row.work:<58} {row.ratio:6.2f}x  {target:<14} {row.detail}", flush=True)
        all_hold = all_hold and row.holds
    return all_hold
