import json
import re

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import et_replay

COLLECTIVES = """
import torch, torch.distributed as dist
from torch.distributed._functional_collectives import all_reduce
dist.init_process_group("gloo")
layer = torch.nn.Linear(8, 8)
optimizer = torch.optim.SGD(layer.parameters())
model = torch.compile(lambda x: all_reduce(layer(x).detach(), "sum", dist.group.WORLD) @ layer.weight)
for _ in range(3):
    model(torch.ones(4, 8)).sum().backward()
    optimizer.step()
dist.destroy_process_group()
"""


def messages(certificate, rule):
    return [finding.message for finding in certificate.findings if finding.rule == rule]


@pytest.mark.long
def test_a_compiled_step_is_compiled_again_and_has_its_flops(tmp_path, monkeypatch):
    first, second = nn.Linear(8, 16), nn.Linear(16, 4)

    def model(x):
        hidden = nn.functional.dropout(first(x))
        torch._dynamo.graph_break()
        return second(hidden)

    x = torch.ones(4, 8)
    with FlopCounterMode(display=False) as witness:
        model(x).sum().backward()
    with et_replay.record(tmp_path):  # It is compiled while it is recorded.
        torch.compile(model)(x).sum().backward()
    assert sum(op.flops for op in et_replay.load(tmp_path).operators) == witness.get_total_flops()
    certificate = et_replay.certify(tmp_path)
    assert certificate.verdict == "certified", certificate
    assert messages(certificate, "REPLAY-025") == []

    monkeypatch.setenv("CXX", "/nowhere")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "cache"))
    assert "ran unfused" in et_replay.replay(tmp_path, iterations=1).report


@pytest.mark.long
def test_a_collective_inside_a_graph_is_matched(recorded, tmp_path):
    (tmp_path / "job.py").write_text(COLLECTIVES)
    traces, _ = recorded("job.py", ranks=2)
    assert et_replay.certify(traces, level="static")
    assert [call.rank for call in et_replay.load(traces).collectives] == [0, 1]
    assert "stood in" not in et_replay.replay(traces, iterations=1).report


@pytest.mark.long
def test_another_compiler_is_not_taken_for_inductor(python, tmp_path):
    job = f"""
import torch, et_replay
step = torch.compile(torch.neg, backend=lambda graph, inputs: lambda x: [x.clone()])
with et_replay.record({str(tmp_path)!r}):
    step(torch.ones(4))
"""
    assert python("-c", job).returncode == 0
    assert messages(et_replay.certify(tmp_path, level="static"), "WORK-001")


@pytest.mark.long
def test_hidden_work_at_a_graph_break_shows_in_a_first_recording(python, tmp_path):
    job = f"""
import ctypes, torch, et_replay
@torch.compiler.disable
def kernel(x):
    ctypes.memset(x.data_ptr(), 0x3F, x.nbytes)
    return x
class Model(torch.nn.Module):
    def forward(self, x):
        return kernel(x.sin()).cos()
model = torch.compile(Model(), backend="aot_eager")
model(torch.ones(4))
with et_replay.record({str(tmp_path)!r}):
    model(torch.ones(4))
"""
    assert python("-c", job).returncode == 0
    (message,) = messages(et_replay.certify(tmp_path, level="static"), "WORK-001")
    assert "changed outside any operator" in message


@pytest.mark.numpy
@pytest.mark.usefixtures("modules")
def test_a_function_that_hides_work_is_called_again(tmp_path):
    import numpy_functions

    gram = numpy_functions.Gram.apply  # Taken before the recording, as jobs do.
    layer = nn.Linear(64, 64)
    with et_replay.record(tmp_path):
        numpy_functions.Double.apply(gram(layer(torch.ones(64, 64)), 2.0)).sum().backward()
    assert et_replay.certify(tmp_path).verdict == "incomplete"
    # These calls take microseconds, unless another test took the core.
    notes = tmp_path / "rank-0.notes"
    notes.write_text(re.sub(r'"ns":\d{6,}', '"ns":100000', notes.read_text()))
    certificate = et_replay.certify(tmp_path, imports=["numpy_functions"])
    assert certificate.verdict == "certified", certificate
    (called,) = (each.calls for each in certificate.assumptions if each.kind == "library_values")
    assert {"Gram", "GramBackward"} <= set(called)

    # The notes can name only an autograd function of a module that the user has named.
    records = [json.loads(line) for line in notes.read_text().splitlines()]
    for record in records:
        if record.get("name") == "Gram":
            record["name"] = "numpy.Gram"
    notes.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert "stood in" in et_replay.replay(tmp_path, imports=["numpy_functions"]).report


@pytest.mark.numpy
@pytest.mark.usefixtures("modules")
def test_a_function_is_called_again_with_its_defaults_and_its_kind_of_gradients(tmp_path):
    import numpy_functions

    layer = nn.Linear(64, 64)
    with et_replay.record(tmp_path):
        numpy_functions.Scale.apply(layer(torch.ones(64, 64))).sum().backward()
    records = [json.loads(line) for line in (tmp_path / "rank-0.notes").read_text().splitlines()]
    assert [each["arguments"][1:] for each in records if "arguments" in each] == [[3.0], []]
    certificate = et_replay.certify(tmp_path, imports=["numpy_functions"])
    assert certificate.verdict == "certified", certificate
    (called,) = (each.calls for each in certificate.assumptions if each.kind == "library_values")
    assert {"Scale", "ScaleBackward"} <= set(called)


# A graph with a constant, an input that it changes, and operators that Inductor's passes replace.
WARM_STEPS = """
import sys, torch, et_replay
layer, total = torch.nn.Linear(8, 8), torch.zeros(8)
@torch.compile
def step(x):
    y = layer(x) * torch.tensor([1.0, 2.0] * 4)
    y[0] = total
    total.add_(y.detach().sum(0))
    return torch.cat(y.exp().split([3, 5], 1), 1).sum()
for _ in range(3):
    step(torch.ones(4, 8)).backward()
    et_replay.step()
if sys.argv[1:]:
    with et_replay.record(sys.argv[1]):
        step(torch.ones(4, 8)).backward()
"""


@pytest.mark.long
def test_graphs_are_saved_though_an_unrecorded_run_filled_the_caches(recorded, python, tmp_path):
    assert python("-c", WARM_STEPS, tmp_path / "inside").returncode == 0
    for traces in (tmp_path / "inside", recorded("-c", WARM_STEPS)[0]):
        assert sum(op.flops for op in et_replay.load(traces).operators) == 2 * 2 * 4 * 8 * 8
        certificate = et_replay.certify(traces)
        assert certificate.verdict == "certified", certificate
        assert messages(certificate, "REPLAY-025") == []


@pytest.mark.long
def test_a_graph_that_cannot_be_saved_is_named_while_recording(python, tmp_path):
    job = f"""
import torch, et_replay
torch._dynamo.config.capture_dynamic_output_shape_ops = True
step = torch.compile(lambda x: x.nonzero().float().sin(), fullgraph=True)
with et_replay.record({str(tmp_path)!r}):
    step(torch.ones(4))
"""
    assert "cannot save 1 of 1 compiled graphs: " in python("-c", job).stderr
    assert et_replay.certify(tmp_path).verdict == "incomplete"


@pytest.mark.long
def test_inductors_script_run_on_its_own_is_not_certified(python, tmp_path):
    job = f"""
import torch, et_replay
from torch._inductor.utils import run_and_get_code
x = torch.ones(8, 8)
_, (source,) = run_and_get_code(torch.compile(lambda x: (x @ x).sin()), x)
script = {{}}
exec(source, script)
with et_replay.record({str(tmp_path)!r}):
    script["call"]([x])
"""
    assert "that Inductor wrote ahead of time" in python("-c", job).stderr
    assert et_replay.certify(tmp_path, level="static").verdict == "incomplete"


def test_compiling_after_a_reset_is_left_out_of_the_recording(python, tmp_path):
    job = f"""
import torch, torch._inductor, et_replay
x = torch.ones(8, 8)
with et_replay.record({str(tmp_path)!r}):
    torch.compiler.reset()
    torch.compile(lambda x: x @ x, backend="aot_eager")(x)
"""
    assert python("-c", job).returncode == 0
    assert sum(op.flops for op in et_replay.load(tmp_path).operators) == 2 * 8**3
