"""What a replay costs: against plain loops, and in memory."""

import json
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from compare import Command, Row, interleave, run
from static_rows import GPT2, MIB, generate, json_load

JOBS = Path(__file__).with_name("jobs.py")
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def job(name: str, *flags: str | Path) -> str:
    ranks = "2" if name == "ddp" else "1"
    return run([sys.executable, "-B", JOBS, name, "--ranks", ranks, *flags], ONE_THREAD).output


def replay(build: Path, trace: Path, *flags: str) -> Any:
    measured = trace.with_suffix(".measured")
    command: Command = [build / "bin/et_replay", "--cpu", "--trace-path", trace, "--json", measured]
    run([*command, *flags], ONE_THREAD)
    return json.loads(measured.read_text())


def loop_rows(build: Path, scratch: Path) -> Iterator[Row]:
    results = scratch / "loops.json"
    run([build / "bench/executor_bench", f"--benchmark_out={results}"], ONE_THREAD)
    for result in json.loads(results.read_text())["benchmarks"]:
        detail = f"{result['replay_ms']:.3f} ms against {result['loop_ms']:.3f} ms"
        name, argument, *_ = result["name"].split("/")
        if name == "TinyOperators":
            work, target = "5,000 tiny operators over a C++ loop", 1.05
        else:
            work, target = f"all-reduces of {int(argument) // 1024:,} KiB over a c10d loop", 1.05
        yield Row(work, result["ratio"], "at most", target, detail)


def start_rows(build: Path, corpus: Path, scratch: Path) -> Iterator[Row]:
    trace = generate(scratch / "gpt2.json", "repeated", corpus / GPT2, 1)
    replayer: Command = [build / "bin/et_replay", "--input", trace, "-c", "--recycle-storages"]
    command: Command = [*replayer, "--cpu", "--load-library", build / "bench/libfirst_operator.so"]

    def first_operator_s() -> float:
        start = time.monotonic()
        output = run(command, statuses=[1]).output
        return float(output.split("first operator at ")[1].split()[0]) - start

    ours, python = interleave([first_operator_s, lambda: json_load(trace).wall_s], rounds=9)
    ratio = statistics.median(a / b for a, b in zip(ours, python))
    detail = f"{statistics.median(ours):.2f} s against {statistics.median(python):.2f} s"
    yield Row("gpt2: start to first operator over json.load", ratio, "at most", 1, detail)


def memory_rows(build: Path, corpus: Path, scratch: Path) -> Iterator[Row]:
    def peaks(trace: Path, *flags: str) -> Any:
        return replay(build, trace, "--recycle-storages", *flags)["ranks"][0]["peak_bytes"]

    (scratch / "small").symlink_to(Path(__file__).parents[1].resolve() / "fixtures/mlp_step")
    (scratch / "resnet").symlink_to(corpus.resolve() / "public/resnet_1.1.1")
    recorded = ("transformer", "cnn", "moe")
    for name in recorded:
        job(name, "--record", scratch / name)
    own = peaks(scratch / "small", "--iter=10")["process"]
    for name in (*recorded, "resnet"):
        peak = peaks(scratch / name, "--compute", "--warmup-iter=0", "--iter=2")
        ratio = (peak["process"] - own) / peak["predicted"]
        figures = (peak["process"] // MIB, own // MIB, peak["predicted"] // MIB)
        detail = "{} MiB, less {} MiB, against {} MiB".format(*figures)
        yield Row(
            f"{name}: peak, less the process, over the live set", ratio, "at most", 1.15, detail
        )
    long = peaks(scratch / "small", "--iter=1000")["process"]
    detail = f"{long / MIB:.1f} MiB against {own / MIB:.1f} MiB"
    yield Row("peak memory of 1,000 iterations over 10", long / own, "at most", 1.01, detail)
