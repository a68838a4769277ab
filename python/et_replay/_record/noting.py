"""Helpers for noting compiled graphs, autograd functions and Triton kernels."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .. import _recorder
from .._internals import enter_label, exit_label

SaveSource = Callable[[str, str], None]  # It gets a Triton kernel's file name and source.


def is_noting() -> bool:
    """Whether this thread's operators are being recorded. False while the thread compiles."""
    return bool(_recorder.is_observed())


@contextmanager
def own_time() -> Iterator[None]:
    """Counts the time spent in the block as the recorder's overhead."""
    _recorder.leave_out(True)
    try:
        yield
    finally:
        _recorder.leave_out(False)


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    return [value for value in values if isinstance(value, torch.Tensor)]


def begin_label(name: str, tensors: Iterable[torch.Tensor]) -> tuple[Any, int]:
    """Opens a label with `tensors` as its inputs, and returns the label and its `op`.

    Tensors get trace ids only in a node, so a note that refers to tensors needs such a label.
    """
    return enter_label(name, *tensors), _recorder.current_op()


def label_results(tensors: Iterable[torch.Tensor]) -> int:
    label, op = begin_label("## et_replay results ##", tensors)
    exit_label(label)
    return op


def add_record(record: dict[str, Any]) -> None:
    _recorder.add_record(json.dumps(record, separators=(",", ":"), allow_nan=False))
