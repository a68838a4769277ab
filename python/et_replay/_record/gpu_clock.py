"""Waits for a rank's GPU, so that a step's time includes its kernels."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .. import _internals

_captures = 0  # CUDA graph captures in progress on any thread. CUDA reports only the caller's.
_captures_lock = threading.Lock()


def count_captures(change: int) -> None:
    global _captures
    with _captures_lock:
        _captures = max(_captures + change, 0)
    if recorder := sys.modules.get("et_replay._recorder"):
        recorder.set_capturing(_captures > 0)


@contextmanager
def no_new_capture() -> Iterator[bool]:
    """Yields whether none is in progress. A query of an event, on any thread, would break one."""
    with _captures_lock:
        yield _captures == 0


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
