"""A replayed step against the job's own."""

import random
import re
import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from compare import Command, Row, run
from replay_rows import JOBS, ONE_THREAD, replay

TRAINING = ("transformer", "cnn", "moe", "lora", "compiled", "ddp", "fsdp")
HOST_BOUND = ("generate", "tiny")
SKIPPED_STEPS = 10


def interval(ratios: Sequence[float]) -> str:
    """Of the median, at 95%, by the bootstrap."""
    draw = random.Random(0).choices
    medians = [statistics.median(draw(ratios, k=len(ratios))) for _ in range(2000)]
    cuts = statistics.quantiles(medians, n=40)
    return f"{cuts[0]:.2f} to {cuts[-1]:.2f}"


def record_and_time(build: Path, traces: Path, name: str) -> float:
    """The job's own median of ten steps after the recording has ended."""
    ranks = 2 if name in ("ddp", "fsdp") else 1
    job: Command = [JOBS, name, f"--ranks={ranks}", f"--marked-steps={SKIPPED_STEPS + 1}"]
    recorder: Command = [build / "bin/et_record", "-o", traces, f"--skip={SKIPPED_STEPS}"]
    output = run([*recorder, "--", sys.executable, "-B", *job], ONE_THREAD).output
    return float(re.findall(r"^[\d.]+$", output, re.MULTILINE)[0])


def fidelity_rows(build: Path, scratch: Path, names: Sequence[str], rounds: int) -> Iterator[Row]:
    """Each round records anew, since a pace is that of the machine's state at the time."""
    for name in names:
        own: list[float] = []
        ratios: dict[str, list[float]] = {"none": [], "recorded": []}
        for number in range(rounds):
            traces = scratch / f"{name}-{number}"
            own.append(record_and_time(build, traces, name))
            for pace in sorted(ratios, reverse=number % 2 == 1):
                measured = replay(build, traces, "--warmup-iter=3", f"--pace={pace}")
                ratios[pace].append(measured["iteration_ms"]["p50"] / own[-1])
        flat, paced = ratios.values()
        detail = (
            f"{interval(paced)}; flat out {statistics.median(flat):.2f}, {interval(flat)}; "
            f"the job's is {statistics.median(own):.1f} ms"
        )
        target = 0.05 if name in HOST_BOUND else 0.03
        work = f"{name}: paced replay over the job's step"
        yield Row(work, statistics.median(paced), "within", target, detail)
