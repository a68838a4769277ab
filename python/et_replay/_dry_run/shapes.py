"""Meta kernels for the GPU-only operators that have none in PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._internals import has_meta_kernel

_library = torch.library.Library("aten", "IMPL")


def _by_channel(batch: Tensor, count: int) -> tuple[Tensor, ...]:
    dtype = torch.promote_types(batch.dtype, torch.float32)
    return tuple(batch.new_empty(batch.shape[1], dtype=dtype) for _ in range(count))


def _norm_sums(_: Tensor, batch: Tensor, *rest: Any) -> tuple[Tensor | None, ...]:
    *__, weight, needs_input, needs_weight, needs_bias = rest
    sums = _by_channel(batch, 2) if needs_input else (None, None)
    return *sums, *(
        torch.empty_like(weight) if each else None for each in (needs_weight, needs_bias)
    )


def _gru_cell(_: Tensor, __: Tensor, hidden: Tensor, *___: Any) -> tuple[Tensor, ...]:
    return torch.empty_like(hidden), hidden.new_empty(hidden.shape[0], 5 * hidden.shape[1])


def _gru_cell_backward(grad: Tensor, _: Tensor, has_bias: bool) -> tuple[Tensor | None, ...]:
    gates = [grad.new_empty(grad.shape[0], 3 * grad.shape[1]) for _ in range(2)]
    biases = [grad.new_empty(3 * grad.shape[1]) if has_bias else None for _ in range(2)]
    return *gates, torch.empty_like(grad), *biases


SHAPES: dict[str, Callable[..., object]] = {
    "batch_norm_stats": lambda batch, *_: _by_channel(batch, 2),
    "batch_norm_gather_stats_with_counts": lambda batch, *_: _by_channel(batch, 2),
    "batch_norm_elemt": lambda batch, *_: torch.empty_like(batch),
    "batch_norm_backward_reduce": _norm_sums,
    "batch_norm_backward_elemt": lambda _, batch, *__: torch.empty_like(batch),
    "_thnn_fused_gru_cell": _gru_cell,
    "_thnn_fused_gru_cell_backward": _gru_cell_backward,
}


def install() -> None:
    for name, shapes in SHAPES.items():
        if not has_meta_kernel(f"aten::{name}"):
            _library.impl(name, shapes, "Meta")
