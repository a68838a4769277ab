"""What jobs of many ranks cost."""

import re
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from compare import Command, Row, interleave, median, run
from static_rows import MIB, cpu_ratio, generate, static_check

GIB = 1 << 30


def parallel_job_rows(programs: Path, scratch: Path) -> Iterator[Row]:
    job = generate(scratch / "1024", "job", 8, 8, 16, 2000)
    sides = [generate(scratch / "128", "job", 8, 4, 4, 2000), job]
    small, large = interleave([static_check(programs, side) for side in sides], rounds=5)
    ratio, detail = cpu_ratio(large, small)
    now = median(large)
    detail += f"; {now.wall_s:.1f} s by the clock, {now.peak_bytes // MIB} MiB"
    yield Row("1,024 ranks over 128, 2,000 collectives each: time", ratio, "at most", 10, detail)


def scale_rows(programs: Path, scratch: Path) -> Iterator[Row]:
    """Writing the traces takes minutes, and 2 GiB of disk."""
    jobs = [
        generate(scratch / "1024", "job", 8, 8, 16, 2000),
        generate(scratch / "16384", "job", 8, 16, 128, 2000),
    ]
    small, large = interleave([static_check(programs, job) for job in jobs], rounds=1)
    ratio, detail = cpu_ratio(large, small)
    yield Row("16,384 ranks over 1,024: time", ratio, "at most", 20, detail)
    peak = large[0].peak_bytes
    yield Row(
        "16,384 ranks: memory over 4 GiB", peak / (4 * GIB), "at most", 1, f"{peak // MIB} MiB"
    )
    job = generate(scratch / "4096", "job", 8, 8, 64, 2000)
    check: Command = [programs / "et_conformance", "--level=static", "--trace", job]
    tasks: dict[str, Command] = {
        "check": check,
        "baseline": [*check, "--write-baseline", scratch / "4096.json"],
        "estimate": [programs / "et_trace", "estimate", job, "--machine=h100"],
        "export": [programs / "et_trace", "export", job, "--format=chakra", "-o", scratch / "et/x"],
    }
    for task, command in tasks.items():
        usage = run(command)
        work, detail = (
            f"4,096 ranks, {task}",
            f"{usage.peak_bytes // MIB} MiB, {usage.wall_s:.0f} s",
        )
        yield Row(f"{work}: memory over 4 GiB", usage.peak_bytes / (4 * GIB), "at most", 1, detail)


def rooted_rows(programs: Path, scratch: Path) -> Iterator[Row]:
    jobs = [generate(scratch / f"rooted-{ranks}", "rooted", ranks, 250) for ranks in (256, 2048)]
    for task, flag in (("baseline", "--write-baseline"), ("report", "--html")):
        check: Command = [programs / "et_conformance", "--level=static", flag, scratch / task]
        small, large = interleave([partial(run, [*check, "--trace", job]) for job in jobs], 3)
        ratio, detail = cpu_ratio(large, small)
        yield Row(
            f"A {task} of rooted collectives: 2,048 ranks over 256", ratio, "at most", 10, detail
        )


def dry_run_rows(programs: Path, scratch: Path) -> Iterator[Row]:
    script: Command = [
        "--",
        sys.executable,
        Path(__file__).parents[1] / "examples/dry_run/train.py",
    ]
    record: Command = [programs / "et_record", "--dry-run", "-o", scratch / "dry"]
    one = run([*record, "--world-size=512", "--ranks=0", *script])
    detail = f"{one.wall_s:.0f} s, {one.peak_bytes // MIB} MiB"
    yield Row(
        "An 8B model's dry run, 1 rank of 512, over a minute", one.wall_s / 60, "at most", 1, detail
    )
    every = run([*record, "--world-size=64", *script]).wall_s
    work = "All 64 ranks on two cores, over 32 runs of one rank"
    yield Row(work, every / (32 * one.wall_s), "at most", 0.25, f"{every:.0f} s")
    with peak_memory_in_use() as peak_bytes:
        whole = run([*record, "--world-size=512", "--trace-ranks=0", *script]).wall_s
    disk = sum(file.stat().st_size for file in (scratch / "dry").iterdir())
    check = static_check(programs, scratch / "dry")().wall_s
    detail = f"{whole:.0f} s, and {check:.0f} s to check"
    yield Row("All 512 ranks with one trace, over 10 minutes", whole / 600, "at most", 1, detail)
    yield Row("Their memory, over 4 GiB", peak_bytes[0] / (4096 * MIB), "at most", 1, "")
    yield Row("Their files, over 1 GiB", disk / (1024 * MIB), "at most", 1, "")


@contextmanager
def peak_memory_in_use() -> Iterator[list[int]]:
    """Samples the whole machine, since forks share pages. The list's one item is the peak so far."""

    def available() -> int:
        found = re.search(r"MemAvailable: *(\d+) kB", Path("/proc/meminfo").read_text())
        return 1024 * int(found[1]) if found else 0

    def watch() -> None:
        while not ended.wait(0.1):
            peak[0] = max(peak[0], before - available())

    before, peak, ended = available(), [0], threading.Event()
    threading.Thread(target=watch).start()
    try:
        yield peak
    finally:
        ended.set()


def replica_rows(programs: Path, scratch: Path) -> Iterator[Row]:
    """The other side has the same recording, without the notes that the checks of replicas read."""
    script = Path(__file__).parents[1] / "examples/dry_run/train.py"
    noted, plain = scratch / "replicas", scratch / "no_replicas"
    record: Command = [programs / "et_record", "--dry-run", "--world-size=8", "-o", noted]
    run([*record, "--", sys.executable, script, "--tp=2", "--layers=16"])
    kinds = ('{"digest', '{"rank_set"', '{"parameter"', '{"reused"', '{"branch"')
    for notes in Path(shutil.copytree(noted, plain)).glob("*.notes"):
        lines = notes.read_text().splitlines(keepends=True)
        notes.write_text("".join(line for line in lines if not line.startswith(kinds)))
    sides = interleave([static_check(programs, each) for each in (noted, plain)], rounds=9)
    ratio, detail = cpu_ratio(*sides)
    yield Row("A static check with the replicas' over one without", ratio, "at most", 1.3, detail)
