from pathlib import Path

import pytest
import torch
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
