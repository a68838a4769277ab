"""Records a rank's execution trace."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from ._programs import Error

_is_recording = threading.Lock()


@contextmanager
def record(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """Records what runs inside as `folder`/rank-N.json, and gives that path. Use it on all ranks."""
    import torch
    import torch.distributed as dist

    if _is_recording.locked():
        raise Error("this process is already recording", 2)
    rank = dist.get_rank() if dist.is_available() and dist.is_initialized() else 0
    Path(folder).mkdir(parents=True, exist_ok=True)
    trace = Path(folder, f"rank-{rank}.json")
    observer = torch.profiler.ExecutionTraceObserver()
    # The least and greatest value of each integer input, so that a replay looks up the same rows.
    with mock.patch.dict(os.environ, ENABLE_PYTORCH_EXECUTION_TRACE_SAVE_INTEGRAL_TENSOR_RANGE="1"):
        observer.register_callback(str(trace))
    if not observer.is_registered:
        raise Error(f"PyTorch cannot write {trace}", 4)
    observer.start()
    try:
        with _is_recording:
            yield trace
    finally:
        observer.unregister_callback()
