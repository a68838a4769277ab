"""Waits for a rank's GPU, so that a step's time includes its kernels."""

import torch

from .. import _internals
from .watching import RAISED, After, Feature

_captures = 0  # CUDA graph captures in progress on any thread. CUDA reports only the caller's.


def watch_captures() -> None:
    def begin(*_: object, **__: object) -> After:
        global _captures
        _captures += 1
        return lambda result: end(result) if result is RAISED else None

    def end(_result: object) -> None:
        global _captures
        _captures = max(_captures - 1, 0)

    feature = Feature("CUDA graph captures")
    with feature.guard():
        feature.watch((torch.cuda.CUDAGraph, "capture_begin"), begin, is_leaf=True)
        feature.watch((torch.cuda.CUDAGraph, "capture_end"), lambda *_: end, is_leaf=True)


def gpus_in_use() -> list[int]:
    """The GPUs that have a context. A call on another GPU would create one, which takes memory."""
    if not torch.cuda.is_initialized():
        return []
    return [gpu for gpu in range(torch.cuda.device_count()) if _internals.has_context(gpu)]


def is_capturing() -> bool:
    if _captures > 0:
        return True
    is_in_use = torch.cuda.is_initialized() and _internals.has_context(torch.cuda.current_device())
    return is_in_use and torch.cuda.is_current_stream_capturing()


def synchronize() -> bool:
    """Waits for all GPUs in use. Returns False during a CUDA graph capture, which a wait breaks."""
    if is_capturing():
        return False
    for gpu in gpus_in_use():
        torch.cuda.synchronize(gpu)
    return True
