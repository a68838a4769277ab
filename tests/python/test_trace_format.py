"""The recorder's trace, held against the one that PyTorch's observer writes at the same time."""

import json

import pytest
import torch
from torch import nn

import et_replay


def comparable(trace):
    """Ids count from each observer's start, so they are numbered by first use."""
    nodes, numbers = json.loads(trace.read_text())["nodes"], {}

    def renumber(value):
        if isinstance(value, list) and list(map(type, value)) == [int] * 5 + [str]:
            return [numbers.setdefault(each, len(numbers)) for each in value[:2]] + value[2:]
        return list(map(renumber, value)) if isinstance(value, list) else value

    order = {node["id"]: position for position, node in enumerate(nodes)}
    for node in nodes:
        node["id"], node["ctrl_deps"] = order[node["id"]], order[node["ctrl_deps"]]
        node["attrs"][1]["value"] = order.get(node["attrs"][1]["value"])
        for side in ("inputs", "outputs"):
            node[side]["values"] = renumber(node[side]["values"])
    return nodes


def test_each_node_is_as_pytorchs_observer_writes_it(tmp_path):
    model = nn.Sequential(nn.Embedding(9, 8, sparse=True), nn.TransformerEncoderLayer(8, 2, 8))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-7)
    observer = torch.profiler.ExecutionTraceObserver().register_callback(str(tmp_path / "own.json"))
    with et_replay.record(tmp_path / "ours", save_integers=True):
        observer.start()
        with torch.profiler.record_function("step", "a\ttext"):
            model(torch.tensor([[1, 2]])).clamp(max=torch.inf).sum().backward()
            optimizer.step()
        torch.cat([torch.ones(1)] * 5000).to("meta", torch.bfloat16)
        (torch.randn(2, generator=torch.Generator()) * 1j).abs()[0].item()
        observer.stop()
    observer.unregister_callback()
    ours, own = comparable(tmp_path / "ours" / "rank-0.json"), comparable(tmp_path / "own.json")
    assert len(ours) == len(own) > 500
    for written, expected in zip(ours, own, strict=True):
        assert written == expected


OWN_OBSERVER = """
import torch
layer = torch.nn.Linear(8, 4)
optimizer = torch.optim.SGD(layer.parameters())
for step in range(5):
    if step == 2:
        observer = torch.profiler.ExecutionTraceObserver().register_callback("rank-0.json")
        observer.start()
    layer(torch.ones(8)).sum().backward()
    optimizer.step()
observer.unregister_callback()
"""


def test_a_job_has_its_own_observer_beside_the_recorder(recorded, tmp_path):
    traces, _ = recorded("-c", OWN_OBSERVER)
    ours, own = (et_replay.load(each).operators for each in (traces, tmp_path / "rank-0.json"))
    assert len(own) == 3 * len(ours) > 0


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("work", "is_certified"),
    [
        (lambda x: x.to_sparse_csr() @ x, False),
        (lambda x: torch.nested.nested_tensor([x, x[1:]]).relu(), False),
        (lambda x: torch.sparse.mm(x.to_sparse(), x.to_sparse()), True),
    ],
)
def test_a_tensor_that_no_trace_can_describe_spoils_only_the_recording(
    tmp_path, capsys, work, is_certified
):
    with et_replay.record(tmp_path):
        work(torch.eye(4))
    assert ("sparse CSR or nested" in capsys.readouterr().err) != is_certified
    verdict = et_replay.certify(tmp_path, level="static").verdict
    assert verdict == ("certified" if is_certified else "incomplete")
