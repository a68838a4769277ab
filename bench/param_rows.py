"""Beside PARAM's et_replay, which is installed in a Python of its own."""

import re
import statistics
from collections.abc import Iterator
from pathlib import Path

from compare import Command, Row, interleave, run
from replay_rows import ONE_THREAD, job, replay
from static_rows import GPT2, cpu_ratio, generate, static_check


def param_rows(build: Path, corpus: Path, scratch: Path, python: Path) -> Iterator[Row]:
    isolated: Command = [python, "-I"]  # Our package has the same name.
    trace = generate(scratch / "once.json", "repeated", corpus / GPT2, 1)
    validate: Command = [*isolated, "-m", "et_replay.tools.validate_trace", trace]
    param, ours = interleave([lambda: run(validate), static_check(build / "bin", trace)], rounds=9)
    ratio, detail = cpu_ratio(param, ours)
    yield Row("gpt2: PARAM's validate_trace over a static check", ratio, "at least", 10, detail)

    tiny = scratch / "tiny"
    job("tiny", "--record", tiny)

    def param_ms() -> float:
        flags: Command = ["--input", tiny / "rank-0.json", "--cpu", "-m", "comp", "--iter=10"]
        command = [*isolated, Path(__file__).with_name("param_on_cpu.py"), *flags]
        return float(re.findall(r"per iteration: ([\d.]+) ms", run(command, ONE_THREAD).output)[0])

    theirs, own = interleave([param_ms, lambda: replay(build, tiny)["iteration_ms"]["p50"]], 5)
    ratio = statistics.median(a / b for a, b in zip(theirs, own))
    detail = f"{statistics.median(theirs):.1f} ms against {statistics.median(own):.1f} ms"
    yield Row("5,000 tiny operators: PARAM's replay over ours", ratio, "at least", 10, detail)
