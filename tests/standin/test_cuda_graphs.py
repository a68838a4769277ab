"""The work of a CUDA graph is counted at each launch, and replayed as a graph."""

import subprocess
import sys

import pytest
from standins import JOIN, TORCHRUN, assert_all_ran, flops_of

import et_replay

long = pytest.mark.long
PRODUCT = 2 * 8 * 16 * 16
MODEL = """import sys, torch, et_replay
layer, x = torch.nn.Linear(16, 16, bias=False, device="cuda"), torch.ones(8, 16, device="cuda")
def capture(work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph
"""
TRAINS = """optimizer = torch.optim.SGD(layer.parameters())
def step():
    optimizer.zero_grad()
    layer(x).sum().backward()
    optimizer.step()
"""


def count(log, kind):
    return sum(line[0] == kind for line in log)


@pytest.mark.parametrize("warm_up", [1, pytest.param(2, marks=long)])
def test_a_whole_step_in_a_graph(record, logged, warm_up):
    script = f"for _ in range({warm_up}): step()\ngraph = capture(step)\n"
    script += "for _ in range(3): x.copy_(x + 1); graph.replay()"
    traces, _ = record("-c", MODEL + TRAINS + script)
    names = [op.name for op in et_replay.load(traces).operators]
    assert flops_of(traces) == 2 * PRODUCT and names[:2] == ["aten::add", "aten::copy_"]
    assert "REPLAY-025" not in [each.rule for each in assert_all_ran(traces).findings]
    few, many = (logged(lambda n=n: et_replay.replay(traces, iterations=n)) for n in (2, 5))
    assert count(many, "capture") == 1 and count(many, "graph") - count(few, "graph") == 3
    products = lambda log: sum("gemm" in line[-1].lower() or "Matmul" in line[-1] for line in log)
    assert products(many) == products(few) > 0


OUTSIDE = "graph = capture(lambda: layer(x).sum().backward())\nfor _ in range(9): graph.replay(); optimizer.step()"
UNROLLED = "graph = capture(lambda: (step(), step()))\nfor _ in range(9): graph.replay()"
WARMED = "step(); step(); graph = capture(step)\nfor _ in range(9): graph.replay()"


@long
@pytest.mark.parametrize(
    ("script", "flags", "passes"), [(OUTSIDE, [], 1), (UNROLLED, [], 2), (WARMED, ["--steps=3"], 3)]
)
def test_where_a_step_with_a_graph_ends(record, script, flags, passes):
    traces, _ = record("-c", MODEL + TRAINS + "step()\n" + script, flags=flags)
    assert et_replay.certify(traces, level="static")
    trace = (traces / "rank-0.json").read_text()
    assert trace.count('"aten::linear"') == passes and "CUDA graph" in trace


@long
def test_a_warm_up_that_was_recorded_gets_a_hint(record):
    traces, _ = record("-c", MODEL + TRAINS + "step()\n" + WARMED)
    [hint] = [f for f in et_replay.certify(traces, level="static").findings if f.rule == "FILE-021"]
    assert "--skip 4" in hint.remedy


@long
def test_each_launch_counts(record):
    script = """with torch.no_grad(): graph = capture(lambda: layer(x).relu())
for _ in range(3):
    for _ in range(5): graph.replay()
    et_replay.step()"""
    traces, _ = record("-c", MODEL + script)
    assert flops_of(traces) == 5 * PRODUCT
    assert_all_ran(traces)


@long
def test_inference_by_a_graph_needs_no_edit(record):
    script = """layer(x)
graph = capture(lambda: layer(x) @ layer.weight)
for _ in range(5): graph.replay()"""
    traces, _ = record("-c", MODEL + script)
    assert flops_of(traces) == 2 * PRODUCT


@long
def test_graphed_callables(record):
    script = "layer = torch.cuda.make_graphed_callables(layer, (x,))\n"
    traces, _ = record("-c", MODEL + script + TRAINS + "for _ in range(4): step()")
    assert flops_of(traces) == 2 * PRODUCT
    assert_all_ran(traces)


@long
def test_collectives_in_a_graph_are_matched(record):
    script = """dist.all_reduce(x)
graph = capture(lambda: dist.all_reduce(x @ layer.weight.detach()))
for _ in range(3): graph.replay(); dist.all_reduce(x[0]); graph.replay(); et_replay.step()
os._exit(0)"""
    traces, _ = record(*TORCHRUN, JOIN + MODEL + script)
    assert len(et_replay.load(traces).collectives) == 2 * 3
    assert_all_ran(traces)


@long
def test_reduce_overhead(record, logged):
    script = "layer = torch.compile(layer, mode='reduce-overhead')\n"
    traces, _ = record("-c", MODEL + script + TRAINS + "for _ in range(4): step()")
    assert flops_of(traces) == 2 * PRODUCT
    assert '"unrecorded_step_ms": null' in (traces / "rank-0.notes").read_text()
    assert count(logged(lambda: et_replay.replay(traces, iterations=2)), "capture") == 2


@pytest.mark.parametrize("inside", ["graph.replay()", pytest.param("capture(step)", marks=long)])
def test_a_graph_that_the_recorder_missed_is_not_certified(record, tmp_path, inside):
    script = f"step(); graph = capture(step)\nwith et_replay.record(sys.argv[1]): x.neg(); {inside}"
    command = [sys.executable, "-c", MODEL + TRAINS + script, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "CUDA graph" in done.stderr
    assert et_replay.certify(tmp_path, level="static").verdict == "incomplete"


def test_the_stand_ins_notice_a_wait_in_a_capture(record):
    script = MODEL + "capture(torch.cuda.synchronize)"
    spoiled = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert spoiled.returncode == 1 and b"synchronize" in spoiled.stderr
