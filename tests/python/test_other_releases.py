"""Jobs on a PyTorch that has dropped or changed what the recorder uses."""

import pytest

import et_replay

JOB = """
import torch, torch.distributed as dist
{change}
class Double(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, gradient: gradient * 2)
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
layer = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(layer.parameters())
for _ in range(4):
    Double.apply(layer(torch.ones(4))).sum().backward()
    dist.all_reduce(layer.weight.grad, async_op=True).wait()
    optimizer.step()
print("the job ran to its end")
"""


@pytest.mark.parametrize(
    ("change", "said", "verdict"),
    [
        # The first three fail inside a wrapper, and the others when it is installed.
        (
            "del torch._C._autograd._record_function_with_args_exit",
            "autograd functions",
            "certified",
        ),
        ("torch.autograd.function.BackwardCFunction._sequence_nr = None", "functions", "certified"),
        ("from et_replay import _recorder; del _recorder.begin_wait", "collectives", "incomplete"),
        ("torch._C._FunctionBase = object", "autograd functions", "certified"),
        ("del dist.Work.block_current_stream", "waits for collectives", "incomplete"),
        ("import sys; sys.modules['triton.runtime.jit'] = sys", "Triton kernels", "incomplete"),
        (
            "import torch._dynamo, torch._inductor; del torch._dynamo.callback.CompilationCallbackHandler",
            "compiled graphs",
            "certified",
        ),
    ],
)
def test_a_feature_that_cannot_work_is_named_and_the_job_goes_on(recorded, change, said, verdict):
    traces, output = recorded("-c", JOB.format(change=change))
    (line,) = (line for line in output.splitlines() if "cannot note" in line)
    assert f"{said} with PyTorch 2." in line
    assert "the job ran to its end" in output
    assert et_replay.certify(traces, level="static").verdict == verdict


def test_the_jobs_own_errors_and_arguments_pass_through_a_wrapper(tmp_path):
    import torch

    class Failing(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            raise KeyError("the job's")

    with et_replay.record(tmp_path), pytest.raises(KeyError, match="the job's") as raised:
        Failing.apply(torch.ones(1))
    assert raised.value.__context__ is None


def test_recording_and_dry_runs_need_no_numpy(recorded):
    job = "import sys; sys.modules['numpy'] = None" + JOB.format(change="import torch._dynamo")
    for flags in ([], ["--dry-run", "--world-size=1"]):
        traces, output = recorded("-c", job, flags=flags)
        assert "cannot" not in output and et_replay.certify(traces), output


NO_RECORDER = "import sys; sys.modules['et_replay._recorder'] = None"


def test_without_the_recorder_pytorchs_observer_writes_a_trace_that_replaces_none(recorded):
    traces, output = recorded("-c", JOB.format(change=NO_RECORDER))
    assert "only PyTorch's trace" in output and output.endswith("traces has 1 rank\n")
    assert et_replay.certify(traces, level="static")
    before = (traces / "rank-0.json").read_bytes()
    assert "is not replaced" in recorded("-c", JOB.format(change=NO_RECORDER))[1].splitlines()[-1]
    assert (traces / "rank-0.json").read_bytes() == before


def test_without_the_recorder_the_jobs_own_observer_comes_first(recorded, tmp_path):
    own = "own = torch.profiler.ExecutionTraceObserver().register_callback('own.json'); own.start()"
    script = JOB.format(change=NO_RECORDER).replace("range(4):", f"range(4):\n    if _ == 2: {own}")
    traces, output = recorded("-c", script + "own.unregister_callback()")
    assert "its own" in output.splitlines()[-1] and not list(traces.iterdir())
    assert et_replay.load(tmp_path / "own.json").operators
