"""Holds a dry run against PyTorch's own CUDA code, which runs on the stand-ins."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from standins import TORCHRUN

JOBS = Path(__file__).parent / "scripts"


def on_stand_ins_and_dry(script, folder, machine, major, *arguments, ranks=1):
    variables = {"LD_PRELOAD": os.environ["ET_STANDIN_LIBRARY"], "ET_STANDIN_MAJOR": str(major)}
    variables["ET_STANDIN_DEVICES"] = str(ranks)
    launch = [sys.executable, *(TORCHRUN[:-1] if ranks > 1 else []), script, *arguments]
    real = subprocess.check_output(launch, env=os.environ | variables, text=True)
    flags = ["--dry-run", f"--world-size={ranks}", f"--machine={machine}", "--steps=all"]
    # A dry run shows the script's warnings on standard output too.
    command = ["et_record", "-o", folder, *flags, "--", sys.executable, "-W", "ignore", script]
    return real.splitlines(), subprocess.check_output(
        [*command, *arguments], text=True
    ).splitlines()


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.long)])
def segments(request, monkeypatch):
    monkeypatch.setenv("PYTORCH_ALLOC_CONF", f"expandable_segments:{request.param}")
    monkeypatch.setenv("TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC", "0")  # The stand-ins have no NVML.


@pytest.mark.long
@pytest.mark.parametrize(
    "job", ["fsdp2", "fsdp2_with_checkpoints", "fsdp1", "prefetching", "cuda_graph"]
)
def test_a_job_reserves_what_it_does_with_pytorchs_allocator(tmp_path, segments, job):
    sides = on_stand_ins_and_dry(JOBS / "training_memory.py", tmp_path, "h100", 9, job, ranks=2)
    real, dry = ([int(peak) for peak in line.split()] for (line,) in sides)
    assert dry == pytest.approx(real, rel=0.01)


def test_memory_statistics_are_those_of_pytorchs_allocator(tmp_path, segments):
    real, dry = on_stand_ins_and_dry(JOBS / "allocations.py", tmp_path, "h100", 9)
    assert len(real) == 6 and dry == real


@pytest.mark.parametrize(
    ("machine", "major"), [("h100", 9), pytest.param("a100", 8, marks=pytest.mark.long)]
)
def test_attention_takes_the_kernel_that_pytorch_chooses(tmp_path, machine, major):
    real, dry = on_stand_ins_and_dry(JOBS / "attention_choices.py", tmp_path, machine, major)
    # cuDNN's limits on large heads and on dropout differ between releases. We follow the newest.
    varying = (
        ("head 192", "head 256", "other values", "dropout") if torch.__version__ < "2.16" else ()
    )
    kept = [at for at, line in enumerate(real) if not any(each in line for each in varying)]
    assert len(kept) > 40 and [dry[at] for at in kept] == [real[at] for at in kept]


def test_collectives_refuse_the_layouts_that_nccls_group_does(tmp_path):
    script = JOBS / "strided_collectives.py"
    real, dry = on_stand_ins_and_dry(script, tmp_path, "h100", 9, ranks=2)
    assert "all_reduce strided input is refused" in real and dry == real
