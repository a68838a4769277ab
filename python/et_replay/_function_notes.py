"""Notes each call of a custom autograd function, so that a replay can make it again."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction, _SingleLevelFunction

from ._job_code import uncompiled
from ._noting import RESULTS_LABEL, add_record, begin_label, end_label, is_noting, tensors_in, wrap
from ._plain_values import to_json


def _module_of(function: type) -> str:
    if function.__module__ not in ("__main__", "__mp_main__"):
        return function.__module__
    return Path(getattr(sys.modules[function.__module__], "__file__", "__main__")).stem


def _can_be_imported(function: type) -> bool:
    return "<locals>" not in function.__qualname__ and not function.__module__.startswith("torch.")


class _Call:
    """Raises TypeError if the arguments are no plain data."""

    @uncompiled
    def __init__(self, function: type, arguments: tuple[Any, ...]) -> None:
        self._tensors: list[torch.Tensor] = []
        self._members: dict[str, Any] = {
            "module": _module_of(function),
            "name": function.__qualname__,
            "arguments": to_json(list(arguments), self._tensors),
            "inputs": len(self._tensors),
            "needs_grad": [getattr(each, "requires_grad", False) for each in arguments],
        }
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                self._members["autocast"] = to_json(torch.get_autocast_dtype(device), [])
        self._versions = self._read_versions()

    def _read_versions(self) -> list[int]:
        return [0 if each.is_inference() else each._version for each in self._tensors]

    @uncompiled
    def note(self, kind: str, result: Any, **members: int) -> int:
        pairs = zip(self._versions, self._read_versions(), strict=True)
        mutated = [position for position, (old, new) in enumerate(pairs) if old != new]
        results = tensors_in(result if isinstance(result, tuple | list) else [result])
        label, op = begin_label(RESULTS_LABEL, self._tensors + results)
        end_label(label)
        add_record({kind: op, **self._members, "mutated": mutated, **members})
        return op


@uncompiled
def _begin(function: type, arguments: tuple[Any, ...]) -> _Call | None:
    try:
        return _Call(function, arguments) if is_noting() and _can_be_imported(function) else None
    except TypeError:
        return None


def note_functions(undo: ExitStack) -> None:
    forwards: dict[int, int] = {}  # By autograd's sequence number.

    # Function.apply goes on to this class, so a method that the job has kept comes here too.
    def apply(function: Any, *arguments: Any, **named: Any) -> Any:
        call = None if named else _begin(function, arguments)
        sequence = torch._C._autograd._get_sequence_nr()
        result = super(_SingleLevelFunction, function).apply(*arguments, **named)
        if call is not None:
            forwards[sequence] = call.note("function", result)
        return result

    def noting_backward(original: Any) -> Any:
        def backward(context: Any, *gradients: Any) -> Any:
            call = _begin(context._forward_cls, gradients)
            result = original(context, *gradients)
            if call is not None:
                call.note("backward", result, forward=forwards.get(context._sequence_nr(), 0))
            return result

        return backward

    owner: Any = _SingleLevelFunction
    owner.apply = classmethod(uncompiled(apply, recursively=False))
    undo.callback(delattr, owner, "apply")
    wrap(undo, BackwardCFunction, "apply", noting_backward, is_leaf=False)
