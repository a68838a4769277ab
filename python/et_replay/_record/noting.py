"""What the parts of the recorder that note graphs, functions and kernels share."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .. import _recorder
from .._internals import enter_label, exit_label


def is_noting() -> bool:
    """Not while this thread compiles."""
    return bool(_recorder.is_observed())


@contextmanager
def own_time() -> Iterator[None]:
    """The time spent inside is the recorder's, and not the job's."""
    _recorder.leave_out(True)
    try:
        yield
    finally:
        _recorder.leave_out(False)


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    return [value for value in values if isinstance(value, torch.Tensor)]


def begin_label(name: str, tensors: Iterable[torch.Tensor]) -> tuple[Any, int]:
    """Only a node can show which of the trace's tensors these are. Returns it, and its `op`."""
    return enter_label(name, *tensors), _recorder.current_op()


def label_results(tensors: Iterable[torch.Tensor]) -> int:
    label, op = begin_label("## et_replay results ##", tensors)
    exit_label(label)
    return op


def add_record(record: dict[str, Any]) -> None:
    _recorder.add_record(json.dumps(record, separators=(",", ":"), allow_nan=False))
