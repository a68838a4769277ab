"""Forward-mode AD and torch.func do their work inside the operators that they transform."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

import et_replay

WEIGHT, ROWS = torch.ones(256, 256) / 256, torch.ones(128, 256)


def with_dual_tensors():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(ROWS, ROWS.clone())
        result = torch.nn.functional.linear(dual, WEIGHT).tanh() @ WEIGHT
        result.mul_(dual)
        forward_ad.unpack_dual(result).tangent.sum()


def with_jvp():
    torch.func.jvp(lambda rows: (rows @ WEIGHT).tanh(), (ROWS,), (ROWS,))


def with_hessian():
    loss = lambda rows: ((rows @ WEIGHT).tanh() * rows + rows).square().sum()
    torch.func.hessian(loss)(ROWS[:2])


@pytest.mark.parametrize("step", [with_dual_tensors, with_jvp, with_hessian])
def test_tangents_are_counted_and_replayed(tmp_path, step):
    with FlopCounterMode(display=False) as counter:
        step()
    with et_replay.record(tmp_path):
        step()
    operators = et_replay.load(tmp_path).operators
    assert sum(op.flops for op in operators) == counter.get_total_flops()
    assert "aten::tanh_backward" in [op.name for op in operators]
    certificate = et_replay.certify(tmp_path, flags=["--strict"])
    assert certificate.verdict == "certified", certificate


class Doubled(torch.autograd.Function):
    generate_vmap_rule = True
    forward = staticmethod(lambda rows: rows * 2)
    setup_context = staticmethod(lambda *_: None)
    backward = staticmethod(lambda _, gradient: gradient * 2)


def test_a_function_under_vmap_hides_no_kernel(tmp_path):
    rows = ROWS.clone().requires_grad_()
    with et_replay.record(tmp_path):
        torch.vmap(Doubled.apply)(rows).sum().backward()
    assert et_replay.certify(tmp_path, flags=["--strict"]).verdict == "certified"
