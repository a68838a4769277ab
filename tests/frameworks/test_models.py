"""Dry-runs the jobs that ci/gpu runs on a device. ci/frameworks installs their libraries."""

import subprocess
import sys
from pathlib import Path

import pytest

import et_replay

JOBS = Path(__file__).parents[1] / "gpu" / "jobs"
sys.path.insert(0, str(JOBS))
models, parallel = (__import__(name).JOBS for name in ("models", "parallel"))
# A dry run records no inference, and has no sparse gradients on a GPU. PyTorch Geometric needs
# torch.jit.script, which PyTorch 2.16 lacks.
UNSUPPORTED = ("generate", "recommender", "graph_network")


@pytest.mark.parametrize("name", [each for each in models | parallel if each not in UNSUPPORTED])
def test_a_job_is_certified(name, tmp_path):
    record = ["et_record", "-o", tmp_path, "--dry-run", "--machine=h100"]
    job = [f"--world-size={1 if name in models else 2}", "--", sys.executable, JOBS / "train.py"]
    subprocess.run([*record, *job, name], check=True)
    certificate = et_replay.certify(tmp_path, level="static")
    assert certificate.verdict == "certified", certificate
