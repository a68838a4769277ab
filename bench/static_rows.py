"""What a static check costs: against json.load, and as traces grow."""

import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import generated_traces
from compare import Row, Usage, interleave, median, run

MIB = 1 << 20
GPT2 = "public/gpt2/hf_GPT2_et.json.gz"


def generate(target: Path, *arguments: str | int | Path) -> Path:
    """In a process of its own, whose memory the programs under test do not inherit."""
    run([sys.executable, generated_traces.__file__, target, *map(str, arguments)])
    return target


def json_load(trace: Path) -> Usage:
    return run([sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", trace])


def static_check(programs: Path, trace: Path) -> Callable[[], Usage]:
    return lambda: run([programs / "et_conformance", "--level=static", "--trace", trace])


def cpu_ratio(more: Sequence[Usage], less: Sequence[Usage]) -> tuple[float, str]:
    """The median over the rounds, each of which saw one state of the machine."""
    ratio = statistics.median(a.cpu_s / b.cpu_s for a, b in zip(more, less))
    return ratio, f"{median(more).cpu_s:.3f} s against {median(less).cpu_s:.3f} s of CPU"


def gpt2_rows(programs: Path, corpus: Path, scratch: Path) -> Iterator[Row]:
    source = corpus / GPT2
    once = generate(scratch / "once.json", "repeated", source, 1)
    tenfold = generate(scratch / "tenfold.json", "repeated", source, 10)
    sides = [lambda: json_load(once), static_check(programs, once), static_check(programs, tenfold)]
    python, small, large = interleave(sides, rounds=9)
    ratio, detail = cpu_ratio(python, small)
    yield Row("gpt2: json.load over a static check", ratio, "at least", 12, detail)
    ratio, detail = cpu_ratio(large, small)
    yield Row("gpt2 at ten times the size: time", ratio, "at most", 11, detail)
    peak, size = median(large).peak_bytes, tenfold.stat().st_size
    detail = f"{peak // MIB} MiB for a file of {size // MIB} MiB"
    yield Row("gpt2 at ten times the size: memory over size", peak / size, "at most", 1, detail)


def shape_rows(programs: Path, scratch: Path) -> Iterator[Row]:
    """Eight times the size would take 64 times as long if any stage were quadratic."""
    for shape, (_, size) in generated_traces.SHAPES.items():
        traces = [
            generate(scratch / "small.json", "shape", shape, size // 8),
            generate(scratch / "large.json", "shape", shape, size),
        ]
        small, large = interleave([static_check(programs, trace) for trace in traces], rounds=3)
        ratio, detail = cpu_ratio(large, small)
        detail += f"; {median(large).peak_bytes // MIB} MiB"
        yield Row(f"{size:,} {shape} over an eighth of them", ratio, "at most", 12, detail)
