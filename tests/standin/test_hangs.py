"""NCCL does not block the host, so only the GPU's progress shows where a rank hangs."""

import pytest
from standins import JOIN, TORCHRUN

import et_replay

pytestmark = pytest.mark.long
# Each rank makes three calls before `{hang}`, whose first is made to hang. It is killed later.
JOB = """import threading
first, second, x = dist.new_group(), dist.new_group(), torch.ones(4, device="cuda")
for group in (first, second, first): dist.all_reduce(x, group=group)
for _ in range({steps}): x.neg(); et_replay.step()
threading.Timer(12, os._exit, [1]).start()
{hang}
x.sum().item()
"""


@pytest.fixture
def hang(record, monkeypatch):
    def run(script, steps=0):
        monkeypatch.setenv("ET_STANDIN_HUNG_CALL", "4")
        traces, _ = record(*TORCHRUN, JOIN + JOB.format(hang=script, steps=steps), status=1)
        return et_replay.certify(traces, level="static")

    return run


@pytest.mark.parametrize(("steps", "is_async"), [(0, False), (0, True), (4, False)])
def test_two_groups_in_opposite_orders(hang, steps, is_async):
    call = f"dist.all_reduce(x, group=group, async_op={is_async})" + ".wait()" * is_async
    certificate = hang(f"for group in [first, second][:: 1 - 2 * rank]: {call}", steps)
    finding = next(each for each in certificate.findings if each.severity == "error")
    assert finding.rule == "MATCH-010"
    assert "rank 0 waits for rank 1" in finding.message and "1 waits for rank 0" in finding.message


def test_a_hang_in_the_recorded_step(hang):
    findings = hang("dist.all_reduce(x[:3]); x.neg(); et_replay.step()", steps=2).findings
    assert any("wait in all_reduce" in each.message for each in findings), findings


@pytest.mark.parametrize(
    "script",
    [
        "dist.all_reduce(x[:3]); dist.all_reduce(x)",
        # As DDP does, this waits without a call of wait().
        "dist.all_reduce(x[:3], async_op=True).get_future().wait()",
    ],
)
def test_a_dead_network(hang, script):
    message = next(each for each in hang(script).findings if each.severity == "error").message
    assert "the network may be at fault: ranks [0, 1] wait in all_reduce" in message
    assert "float32[3]" in message
