"""Real jobs, recorded and replayed on the stand-ins."""

from pathlib import Path

import pytest
from standins import TORCHRUN, assert_all_ran

import et_replay

JOBS = Path(__file__).parents[2] / "bench" / "jobs.py"
long = pytest.mark.long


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
def test_the_replay_launches_the_kernel_that_pytorchs_python_chose(record, tmp_path, logged):
    """From 2.13, importing torch gives some operators a Triton kernel, as for rotary embeddings."""

    last_kernel = lambda log: [line[2] for line in log if line[0] == "kernel"][-1]
    in_job = last_kernel(logged(lambda: record("-c", OUTER_PRODUCT)))
    assert last_kernel(logged(lambda: et_replay.replay(tmp_path / "traces"))) == in_job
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
    traces, _ = record(*TORCHRUN, SUBGROUP)
    certificate = et_replay.certify(traces, level="static")
    assert certificate and certificate.assumptions == [], certificate


SECOND_GPU = """
import torch, et_replay
x = torch.ones(4, device="cuda:1")
for _ in range(3):
    torch.repeat_interleave(x, torch.ones(4, dtype=torch.long, device="cuda:1"), output_size=4)
    et_replay.step()
"""


def test_no_context_is_opened_on_a_gpu_that_the_rank_does_not_use(record, logged):
    log = logged(lambda: record("-c", SECOND_GPU))
    assert [line for line in log if line[0] == "context"] == [["context", "1"]]
    assert ["sync", "all"] in log
