"""What the parts of the recorder that wrap PyTorch's Python share."""

import json
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import torch

from . import _recorder
from ._job_code import uncompiled

RESULTS_LABEL = "## et_replay results ##"
end_label = torch._C._autograd._record_function_with_args_exit


def wrap(
    undo: ExitStack, owner: object, name: str, make: Callable[[Any], Any], *, is_leaf: bool = True
) -> None:
    """A method that is no leaf calls the job's code, which torch.compile must still see."""
    original = getattr(owner, name)
    # The class's own entry, which binds itself as the attribute above may not.
    undo.callback(setattr, owner, name, vars(owner)[name])
    setattr(owner, name, uncompiled(make(original), recursively=is_leaf))


def is_noting() -> bool:
    """Not while this thread compiles."""
    return bool(_recorder.is_observed())


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    return [value for value in values if isinstance(value, torch.Tensor)]


def begin_label(name: str, tensors: Iterable[torch.Tensor]) -> tuple[Any, int]:
    """Only a node can show which of the trace's tensors these are. Returns it, and its `op`."""
    label = torch._C._autograd._record_function_with_args_enter(name, *tensors)
    return label, _recorder.current_op()


def add_record(record: dict[str, Any]) -> None:
    _recorder.add_record(json.dumps(record, separators=(",", ":"), allow_nan=False))
