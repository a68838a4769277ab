"""Real jobs, recorded and replayed on the stand-ins. ci/pytorch sets ET_STANDIN_LIBRARY."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import et_replay

JOBS = Path(__file__).parents[2] / "bench" / "jobs.py"
long = pytest.mark.long


@pytest.fixture
def record(tmp_path, monkeypatch):
    library = Path(os.environ["ET_STANDIN_LIBRARY"])
    for name, value in {
        "LD_PRELOAD": library,
        "TRITON_LIBCUDA_PATH": library.parent,
        "TRITON_CACHE_DIR": tmp_path / "triton",
        "TORCHINDUCTOR_CACHE_DIR": tmp_path / "inductor",
        "ET_STANDIN_DEVICES": 2,
        "ET_STANDIN_REAL_COPIES": 1,
    }.items():
        monkeypatch.setenv(name, str(value))

    def run(*script):
        command = ["et_record", "-o", tmp_path / "traces", "--", sys.executable, *script]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0 and "cannot" not in done.stderr, done.stderr
        return tmp_path / "traces", done.stdout

    return run


def assert_all_ran(traces, flags=()):
    """The stand-ins compute nothing, which alone keeps the job from being certified."""
    certificate = et_replay.certify(traces, flags=flags)
    rules = {each.rule for each in certificate.findings if each.severity != "warning"}
    assert rules == {"REPLAY-021"}, certificate


@pytest.mark.parametrize(
    ("job", "ranks"),
    [
        ("ddp", 2),
        pytest.param("fsdp", 2, marks=long),
        pytest.param("triton", 1, marks=long),
        pytest.param("compiled", 1, marks=long),
    ],
)
def test_a_job_and_its_replay_take_the_same_simulated_time(record, job, ranks):
    traces, output = record(JOBS, job, "--cuda", f"--ranks={ranks}")
    assert_all_ran(traces, ["--trust-code"])
    replayed = et_replay.replay(traces, iterations=3, flags=["--trust-code"])
    assert {rank.backend for rank in replayed.ranks if ranks > 1} <= {"NCCL"}
    assert replayed.iteration_ms.p50 == pytest.approx(float(output), rel=0.03)


OUTER_PRODUCT = """
import torch, et_replay
column, row = torch.ones(2, 8, 1, device="cuda"), torch.ones(2, 1, 8, device="cuda")
for _ in range(3):
    torch.bmm(column, row)
    et_replay.step()
"""


@long
def test_the_replay_launches_the_kernel_that_pytorchs_python_chose(record, tmp_path, monkeypatch):
    """From 2.13, importing torch gives some operators a Triton kernel, as for rotary embeddings."""

    def last_kernel(name, action):
        monkeypatch.setenv("ET_STANDIN_LOG", str(tmp_path / name))
        (tmp_path / name).mkdir()
        action()
        lines = (line for log in (tmp_path / name).iterdir() for line in log.open())
        return [line.split()[2] for line in lines if line.startswith("kernel")][-1]

    in_job = last_kernel("job", lambda: record("-c", OUTER_PRODUCT))
    assert last_kernel("replay", lambda: et_replay.replay(tmp_path / "traces")) == in_job
    assert_all_ran(tmp_path / "traces")


SUBGROUP = """
import os, torch, torch.distributed as dist, et_replay
torch.cuda.set_device(int(os.environ["RANK"]))
dist.init_process_group("nccl")
group, x = dist.new_group([0, 1]), torch.ones(4, device="cuda")
for _ in range(3):
    work = dist.all_reduce(x, group=group, async_op=True)
    torch.cuda.synchronize()  # So that the call has ended before the wait.
    work.wait()
    x.new_ones(4)
    et_replay.step()
dist.destroy_process_group()
"""


@long
def test_a_wait_for_a_call_that_has_ended_is_not_inferred(record):
    torchrun = "-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2"
    traces, _ = record(*torchrun.split(), "--no-python", sys.executable, "-c", SUBGROUP)
    certificate = et_replay.certify(traces, level="static")
    assert certificate and certificate.assumptions == [], certificate


CAPTURE = """
import sys, torch
layer, x = torch.nn.Linear(4, 4, device="cuda"), torch.ones(4, 4, device="cuda")
optimizer = torch.optim.SGD(layer.parameters())
def step():
    layer(x).sum().backward()
    optimizer.step()
with torch.cuda.stream(torch.cuda.Stream()):
    step()
    with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=torch.cuda.current_stream()):
        step()
        if sys.argv[1:]:
            torch.cuda.synchronize()
    step()
"""


def test_a_step_may_end_inside_the_capture_of_a_graph(record, tmp_path):
    assert et_replay.certify(record("-c", CAPTURE)[0], level="static")
    spoiled = subprocess.run(
        [sys.executable, "-c", CAPTURE, "waits"], capture_output=True, check=False
    )
    assert spoiled.returncode == 1 and b"synchronize" in spoiled.stderr


SECOND_GPU = """
import torch, et_replay
x = torch.ones(4, device="cuda:1")
for _ in range(3):
    torch.repeat_interleave(x, torch.ones(4, dtype=torch.long, device="cuda:1"), output_size=4)
    et_replay.step()
"""


def test_no_context_is_opened_on_a_gpu_that_the_rank_does_not_use(record, tmp_path, monkeypatch):
    monkeypatch.setenv("ET_STANDIN_LOG", str(tmp_path / "log"))
    (tmp_path / "log").mkdir()
    record("-c", SECOND_GPU)
    lines = [line for log in (tmp_path / "log").iterdir() for line in log.read_text().splitlines()]
    assert [line for line in lines if line.startswith("context")] == ["context 1"]
    assert "sync all" in lines
