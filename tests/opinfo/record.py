"""Records PyTorch's own OpInfo samples, forward and backward: one job for each entry."""

import argparse
import warnings
from pathlib import Path

import torch
from torch.profiler import ExecutionTraceObserver
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves


def choose_dtype(op):
    supported = op.supported_dtypes("cpu")
    preferred = [torch.float32, torch.int64, torch.complex64, *sorted(supported, key=str)]
    return next((dtype for dtype in preferred if dtype in supported), None)


def tensors_with_gradients(values):
    leaves = tree_leaves(values)
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor) and leaf.requires_grad]


def run(op, sample, with_backward):
    results = tensors_with_gradients(op(sample.input, *sample.args, **sample.kwargs))
    inputs = tensors_with_gradients([sample.input, sample.args, sample.kwargs])
    if with_backward and results and inputs:
        gradients = [torch.ones_like(result) for result in results]
        torch.autograd.grad(results, inputs, gradients, allow_unused=True, retain_graph=True)


def runs(op, sample, with_backward):
    # PyTorch's observer damages the trace at a compressed sparse tensor, and may crash.
    layouts = {getattr(leaf, "layout", None) for leaf in tree_leaves([sample.input, sample.args])}
    if not layouts <= {None, torch.strided, torch.sparse_coo}:
        return False
    try:
        run(op, sample, with_backward)
    except Exception:  # noqa: BLE001 - PyTorch lists samples that it cannot run itself.
        return False
    return True


def record(op, dtype, folder):
    """Returns how many of the entry's samples were recorded, and how many it has."""
    torch.manual_seed(0)
    has_backward = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=has_backward))
    calls = [(sample, runs(op, sample, True)) for sample in samples if runs(op, sample, False)]
    folder.mkdir(parents=True)
    observer = ExecutionTraceObserver().register_callback(str(folder / "rank-0.json"))
    observer.start()
    for sample, with_backward in calls:
        run(op, sample, with_backward)
    observer.stop()
    observer.unregister_callback()
    return len(calls), len(samples)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    warnings.simplefilter("ignore")
    entries = [(op, dtype) for op in op_db if (dtype := choose_dtype(op)) is not None]
    counts = [record(op, dtype, out / op.formatted_name) for op, dtype in entries]
    recorded, listed = map(sum, zip(*counts, strict=True))
    print(f"{len(entries)} of {len(op_db)} entries run on the CPU: {recorded} of {listed} samples")


if __name__ == "__main__":
    main()
