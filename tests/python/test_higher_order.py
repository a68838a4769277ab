"""Graphs with higher-order operators are saved, and replay the work that the job did."""

import pytest

import et_replay

pytestmark = pytest.mark.long
START = """import torch, torch.nn.functional as F, et_replay
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.utils.checkpoint import checkpoint
def run(step):
    for _ in range(3):
        step()
        et_replay.step()
"""


def certified_flops(traces):
    certificate = et_replay.certify(traces)
    assert certificate.verdict == "certified", certificate
    return sum(op.flops for op in et_replay.load(traces).operators), certificate


def test_recomputed_attention(recorded):
    script = """attend = lambda q: F.scaled_dot_product_attention(q, q, q, is_causal=True)
compiled = torch.compile(lambda q: checkpoint(attend, q, use_reentrant=False) * 2)
run(lambda: compiled(torch.ones(1, 4, 64, 16, requires_grad=True)).sum().backward())"""
    product = 2 * 4 * 64 * 64 * 16
    assert certified_flops(recorded("-c", START + script)[0])[0] == (2 + 2 + 5) * product


def test_the_branches_and_turns_that_ran(recorded):
    script = """w = torch.ones(8, 8)
@torch.compile(fullgraph=True)
def compiled(x, turns):
    x = torch.cond(x.sum() > 0, lambda x: x @ w, lambda x: x @ w @ w @ w, [x])
    return torch.while_loop(lambda i, x: i < turns, lambda i, x: (i + 1, x @ w), [turns * 0, x])[1]
run(lambda: [compiled(sign * w, torch.tensor(turns)) for sign, turns in ((1, 2), (-1, 10))])"""
    assert certified_flops(recorded("-c", START + script)[0])[0] == (1 + 2 + 3 + 10) * 2 * 8**3


@pytest.mark.parametrize(
    ("mask", "keys"),
    [("q >= k", 512), ("q // 128 == k // 128", 128)],  # Causal FLOPs are counted as dense ones.
)
def test_flex_attention_covers_as_many_keys_as_its_mask(recorded, mask, keys):
    script = f"""mask = create_block_mask(lambda b, h, q, k: {mask}, None, None, 512, 512, "cpu")
q, k, compiled = torch.ones(2, 4, 512, 16), torch.ones(2, 2, 512, 16), torch.compile(flex_attention)
run(lambda: compiled(q, k, k.clone(), lambda s, *_: s.tanh(), mask, enable_gqa=True))"""
    flops, certificate = certified_flops(recorded("-c", START + script)[0])
    assert flops == 2 * 2 * 2 * 4 * 512 * keys * 16
    assert "equivalent" in [each.kind for each in certificate.assumptions]
