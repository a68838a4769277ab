from pathlib import Path

import pytest
import torch
from torch.nn import functional
from torch.profiler import ExecutionTraceObserver, profile
from torch.utils.flop_counter import FlopCounterMode

import et_replay


@pytest.fixture
def changes(monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    return __import__("changes")


@pytest.mark.long
@pytest.mark.parametrize("model", ["language", "vision"])
def test_costly_changes_fail_at_their_line_and_free_ones_pass(changes, tmp_path, model):
    before = changes.record(changes.make_step(model), tmp_path / "before")
    baseline = tmp_path / "baseline.json"
    assert et_replay.certify(before, level="static", write_baseline=baseline)
    for kind in (changes.COSTLY, changes.WAITING, changes.FREE):
        for change in kind[model].split():
            after = changes.record(changes.make_step(model, change), tmp_path / change)
            difference = et_replay.diff(baseline, after)
            assert difference.regressed == (kind is not changes.FREE), change
            assert not difference.undecided
            assert kind is changes.FREE or changes.names_its_line(difference, change), change


@pytest.mark.parametrize("job", [("language", "math_attention"), ("vision", "larger_kernel")])
def test_flops_are_those_that_pytorch_counts(changes, tmp_path, job):
    step = changes.make_step(*job)
    with FlopCounterMode(display=False) as witness:
        step()
    operators = et_replay.load(changes.record(step, tmp_path)).operators
    assert sum(op.flops for op in operators) == witness.get_total_flops()


def sort_rows(x):
    return x.sort().values


def test_a_kineto_traces_stacks_give_the_function(tmp_path):
    x = torch.rand(256, 256, requires_grad=True)
    for name, function in (("before", torch.clone), ("after", sort_rows)):
        (tmp_path / name).mkdir()
        observer = ExecutionTraceObserver().register_callback(str(tmp_path / name / "rank-0.json"))
        with profile(execution_trace_observer=observer, with_stack=True) as profiler:
            function(x).sum().backward()
        profiler.export_chrome_trace(str(tmp_path / name / "kineto-0.json"))
    source = et_replay.diff(tmp_path / "before", tmp_path / "after").changes[0].source
    assert Path(source.file).name == "test_gate.py"
    assert source.line == sort_rows.__code__.co_firstlineno


def difference_of(tmp_path, before, after):
    for name, step in (("before", before), ("after", after)):
        with et_replay.record(tmp_path / name):
            step()
    return et_replay.diff(tmp_path / "before", tmp_path / "after")


ROWS = torch.rand(512, 256)
IMAGES = torch.rand(4, 16, 32, 32)
GRID = torch.rand(4, 32, 32, 2)
WINDOWS = torch.rand(16, 1, 3, 3)


def convolve(dilation=1, mkldnn=True):
    with torch.backends.mkldnn.flags(enabled=mkldnn, allow_tf32=None):
        functional.conv2d(IMAGES, WINDOWS, padding=dilation, dilation=dilation, groups=16)


@pytest.mark.parametrize(
    ("step", "old", "new", "named"),
    [
        (lambda p: torch.cdist(ROWS, ROWS, p=p), 2, 1, "{p=1}"),
        (lambda p: ROWS.norm(p=p, dim=-1), 2, 3, "{ord=3}"),
        (ROWS.softmax, -1, 0, "{dim=0}"),
        (ROWS.pow, 2, 1.7, "exponent=1.7"),
        (convolve, 1, 2, "{dilation=2x2}"),
        (lambda on: convolve(mkldnn=on), True, False, "{without mkldnn}"),
        (
            lambda mode: functional.grid_sample(IMAGES, GRID, mode, align_corners=False),
            "bilinear",
            "bicubic",
            "{interpolation_mode=2}",
        ),
    ],
)
def test_an_argument_that_chooses_another_kernel_does_not_pass(tmp_path, step, old, new, named):
    difference = difference_of(tmp_path, lambda: step(old), lambda: step(new))
    assert difference.regressed or difference.undecided
    assert any(named in change.after for change in difference.changes), difference


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda: ROWS.pow(2), lambda: ROWS * ROWS),
        (lambda: ROWS.softmax(-1), lambda: ROWS.softmax(1)),
        (lambda: functional.dropout(ROWS, 0.1), lambda: functional.dropout(ROWS, 0.2)),
    ],
)
def test_another_spelling_or_probability_passes(tmp_path, before, after):
    difference = difference_of(tmp_path, before, after)
    assert not difference.regressed and not difference.undecided, difference


def test_the_sum_of_gradients_has_the_forward_line(tmp_path):
    x = torch.rand(256, 256, requires_grad=True)

    def step(uses):
        parts = [x.view(-1) for _ in range(uses)]
        torch.autograd.backward(parts, [ROWS[:256].view(-1)] * uses)

    difference = difference_of(tmp_path, lambda: step(1), lambda: step(16))
    assert difference.changes[0].source.line == step.__code__.co_firstlineno + 1


@pytest.mark.filterwarnings("ignore:Sparse invariant")
def test_a_sparse_product_costs_what_its_entries_do(tmp_path):
    features = torch.ones(1000, 16, requires_grad=True)
    for edges in (2000, 6000):
        places = torch.arange(edges)
        adjacency = torch.sparse_coo_tensor(
            torch.stack([places % 1000, places // 1000]), torch.ones(edges), (1000, 1000)
        )
        features.grad = None
        with et_replay.record(tmp_path / str(edges)):
            torch.sparse.mm(adjacency, features).sum().backward()
        flops = sum(op.flops for op in et_replay.load(tmp_path / str(edges)).operators)
        assert flops == 2 * 2 * edges * 16  # Forward and backward.
        with et_replay.record(tmp_path / "others"):
            torch.hspmm(adjacency, features.detach()), torch.smm(adjacency, features.detach())
        assert sum(op.flops for op in et_replay.load(tmp_path / "others").operators) == flops
    changes = et_replay.diff(tmp_path / "2000", tmp_path / "6000").changes
    assert any("cost" in change.what and change.effect == "worse" for change in changes)
    assert any("6000 entries" in change.after for change in changes)
