"""Records and certifies jobs of unchanged frameworks on a real GPU. ci/gpu runs this."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import et_replay

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE / "jobs"))
models, parallel = (__import__(name).JOBS for name in ("models", "parallel"))


def launcher(ranks):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    options = ["--local-addr=127.0.0.1", f"--nproc-per-node={ranks}", "--no-python"]
    return [*torchrun, *options, str(HERE / "own_host")]


def run(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=200)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def results_of(output):
    return json.loads(output.splitlines()[-1])["results"]


@pytest.mark.parametrize("name", models)
def test_a_job_keeps_its_results_and_is_certified(tmp_path, name):
    job = [sys.executable, HERE / "jobs/train.py", name]
    recorded = run("et_record", "-o", tmp_path, "--skip=4", "--", *job)
    # Atomic additions make two runs differ a little.
    assert results_of(recorded) == pytest.approx(results_of(run(*job)), rel=0.01)
    certificate = et_replay.certify(tmp_path, imports=["torchvision"] * (name == "detection"))
    assert certificate.verdict == "certified", certificate


@pytest.mark.parametrize("name", ["transformers", "lightning"])
def test_a_trainer_is_certified(tmp_path, name):
    run("et_record", "-o", tmp_path, "--", sys.executable, HERE / "jobs/trainers.py", name)
    certificate = et_replay.certify(tmp_path)
    assert certificate.verdict == "certified", certificate


@pytest.mark.parametrize("name", parallel)
def test_ranks_are_certified_on_nccl(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    ranks = launcher(3 if name == "collectives" else 2)
    run("et_record", "-o", "traces", "--", *ranks, sys.executable, HERE / "jobs/train.py", name)
    certificate = et_replay.certify("traces", flags=["--launcher", shlex.join(ranks)], verbose=True)
    assert certificate.verdict == "certified" and "NCCL" in str(certificate), certificate


def test_a_hang_on_the_gpu_is_named(tmp_path):
    job = [*launcher(2), sys.executable, HERE / "jobs/hang.py"]
    run("et_record", "-o", tmp_path, "--", *job, status=1)
    assert "MATCH-010" in [
        each.rule for each in et_replay.certify(tmp_path, level="static").findings
    ]
