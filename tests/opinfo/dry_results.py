"""Runs PyTorch's OpInfo samples on a dry run's GPU. A result must be the CPU's, or be unknown.

The CPU's small kernels run as they are. Its integers stand in as doubles where it refuses them.
"""

import sys
import warnings
from collections import Counter
from contextlib import suppress

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from et_replay import _recorder

MOST_SAMPLES = 12
UNREPEATABLE = ("empty", "new_empty", "resize")


def moved(sample, device, dtype=None):
    def move(value):
        if not isinstance(value, torch.Tensor):
            return value
        return value.to(device, dtype if value.dtype == torch.int64 else None, copy=True)

    return sample.transform(move)


class RefusesRandomNumbers(TorchDispatchMode):
    def __torch_dispatch__(self, function, _types, arguments=(), named=None):
        assert torch.Tag.nondeterministic_seeded not in function.tags
        return function(*arguments, **named or {})


def run(op, sample, device):
    named = sample.kwargs | ({"device": device} if "device" in sample.kwargs else {})
    results = tree_leaves(op(sample.input, *sample.args, **named))
    return [each for each in results if isinstance(each, torch.Tensor)]


def expected_of(op, sample):
    for dtype in (None, torch.float64):
        # PyTorch lists samples that it cannot run itself.
        with suppress(Exception), RefusesRandomNumbers():
            return run(op, moved(sample, "cpu", dtype), "cpu")
    return None


def judge(op, sample):
    layouts = {getattr(leaf, "layout", None) for leaf in tree_leaves([sample.input, sample.args])}
    expected = expected_of(op, sample) if layouts <= {None, torch.strided} else None
    if not expected or any(each.layout != torch.strided for each in expected):
        return "not compared"
    try:
        results = run(op, moved(sample, "cuda"), "cuda")
    except Exception:  # noqa: BLE001
        return "raises"
    if any(_recorder.is_unknown(each._cdata) for each in [*results, *expected]):
        return "unknown"
    try:
        torch.testing.assert_close(
            results,
            expected,
            check_device=False,
            check_dtype=False,
            equal_nan=True,
            rtol=1e-3,
            atol=1e-3,
        )
    except AssertionError:
        return "wrong"
    return "right"


def main():
    warnings.simplefilter("ignore")
    counts, entries = Counter(), {"wrong": set(), "raises": set(), "unknown": set()}
    for op in op_db:
        if op.name.startswith(UNREPEATABLE):
            continue
        for dtype in {torch.float32, torch.int64} & op.supported_dtypes("cuda"):
            for sample in list(op.sample_inputs("cpu", dtype))[:MOST_SAMPLES]:
                outcome = judge(op, sample)
                counts[outcome] += 1
                entries.get(outcome, set()).add(op.formatted_name)
    print(dict(counts), *(f"{kind}: {sorted(names)}" for kind, names in entries.items()), sep="\n")
    sys.exit(counts["wrong"] > 0 or counts["right"] < 5000)


main()
