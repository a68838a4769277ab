"""The cost model against the clock: the gate's verdicts, and estimates on a measured machine."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from compare import Row, interleave, run
from replay_rows import job


def seconds(step: Callable[[], None]) -> float:
    began = time.perf_counter()
    step()
    return time.perf_counter() - began


def gate_rows(scratch: Path) -> Iterator[Row]:
    """A change must pass if it is free, and fail at its line if it costs a fifth or waits."""
    # Here, since a child's peak memory starts at this process's size.
    import changes
    import torch

    import et_replay

    torch.set_num_threads(1)
    steps = {model: changes.make_step(model) for model in changes.COSTLY}
    before = {model: changes.record(step, scratch / model) for model, step in steps.items()}
    kinds = {"costly": changes.COSTLY, "waiting": changes.WAITING, "free": changes.FREE}
    for kind, listed in kinds.items():
        are_right = []
        for model, change in changes.listed(listed):
            step = changes.make_step(model, change)
            old, new = interleave([partial(seconds, steps[model]), partial(seconds, step)], 9)
            ratio = statistics.median(b / a for a, b in zip(old, new))
            difference = et_replay.diff(before[model], changes.record(step, scratch / change))
            cost = next((c.note for c in difference.changes if c.what.startswith("cost")), "+0%")
            fails = difference.regressed or difference.undecided
            if fails:
                are_right.append(kind != "free" and changes.names_its_line(difference, change))
            else:
                are_right.append(kind != "waiting" and ratio < 1.2)
            said = ("fails" if fails else "passes") + " WRONGLY" * (not are_right[-1])
            print(f"       {change}: {ratio:.2f}x, modelled {cost.partition(';')[0]}; {said}")
        work = f"share of {kind} changes that the gate gets right"
        yield Row(work, statistics.mean(are_right), "at least", 1, f"of {len(are_right)}")


def rank_correlation(pairs: list[tuple[float, float]]) -> float:
    return statistics.correlation(*zip(*pairs), method="ranked")


def estimate_rows(programs: Path, scratch: Path) -> Iterator[Row]:
    """Each round measures the machine anew, just before the replays that it is held against."""
    machine, measured = scratch / "machine.json", scratch / "measured.json"

    def estimate(name: str, *flags: str) -> Any:
        command = [programs / "et_trace", "estimate", scratch / name, "--machine", machine, *flags]
        return json.JSONDecoder().raw_decode(run([*map(str, command), "--json"]).output)[0]

    def replay(name: str) -> Any:
        run([programs / "et_replay", "--cpu", "--trace-path", scratch / name, "--json", measured])
        return json.loads(measured.read_text())

    rounds: dict[str, list[tuple[Any, Any, Any]]] = {"transformer": [], "cnn": [], "ddp": []}
    for name in rounds:
        job(name, "--record", scratch / name)
    for _ in range(3):
        run([programs / "et_replay", "--cpu", "--write-machine", machine])
        for name, results in rounds.items():
            # A job touches new memory in each step, but a replay keeps what it has freed.
            warm = estimate(name, "--set", "allocation_gb_per_s=1e12")
            results.append((replay(name), estimate(name), warm))
    for name, results in rounds.items():
        for side, what in (1, "estimate"), (2, "estimate less first touches"):
            times = [(each[side]["step_ms"], each[0]["iteration_ms"]["p50"]) for each in results]
            detail = ", ".join(f"{ours:.1f} ms against {theirs:.1f}" for ours, theirs in times)
            ratio = statistics.median(ours / theirs for ours, theirs in times)
            yield Row(f"{name}: {what} over the replay", ratio, "within", 0.15, detail)
        theirs, ours, _ = results[-1]
        replayed = {each["name"]: each["ms"] for each in theirs["operators"]}
        costliest = [(op["ms"], replayed[op["name"]]) for op in ours["ranks"][0]["operators"]]
        work = f"{name}: rank correlation of its costliest operators"
        yield Row(work, rank_correlation(costliest), "at least", 0.7, "")
