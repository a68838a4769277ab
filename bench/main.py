"""Prints each performance ratio beside its target, and exits 1 if one is missed."""

import argparse
import os
import sys
import tempfile
from itertools import chain
from pathlib import Path

import model_rows
import recorder_rows
import replay_rows
import static_rows
from compare import report

PARTS = (
    *("gpt2", "ranks", "shapes", "loops", "eager", "fidelity"),
    *("start", "memory", "recorder", "estimate", "gate"),
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/bench", description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--param", type=Path, metavar="PYTHON", help="a Python that has PARAM")
    options = parser.parse_args()
    if "ET_CORPUS_DIR" not in os.environ and {"gpt2", "start", "memory"} & set(options.only):
        parser.error("set ET_CORPUS_DIR to the folder of the trace corpus")
    corpus = Path(os.environ.get("ET_CORPUS_DIR", ""))
    build = Path(__file__).resolve().parents[1] / "build"
    with tempfile.TemporaryDirectory(prefix="et_bench-") as folder:
        scratch, programs = Path(folder), build / "bin"
        rows = {
            "gpt2": static_rows.gpt2_rows(programs, corpus, scratch),
            "ranks": static_rows.parallel_job_rows(programs, scratch),
            "shapes": static_rows.shape_rows(programs, scratch),
            "loops": replay_rows.loop_rows(build, scratch),
            "eager": replay_rows.job_rows(build, scratch, "tiny"),
            "fidelity": replay_rows.job_rows(build, scratch, "transformer", "cnn", "ddp"),
            "start": replay_rows.start_rows(build, corpus, scratch),
            "memory": replay_rows.memory_rows(build, corpus, scratch),
            "recorder": recorder_rows.recorder_rows(programs, scratch),
            "estimate": model_rows.estimate_rows(programs, scratch),
            "gate": model_rows.gate_rows(scratch),
        }
        chosen = [rows[part] for part in options.only]
        if options.param:
            chosen.append(static_rows.param_rows(programs, corpus, scratch, options.param))
        return 0 if report(chain.from_iterable(chosen)) else 1


if __name__ == "__main__":
    sys.exit(main())
