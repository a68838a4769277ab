"""Notes each call of a custom autograd function, so that a replay can repeat the call."""

import inspect
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from .. import _internals, _recorder
from .._plain_values import to_json
from .noting import add_record, is_noting, label_results, tensors_in
from .watching import RAISED, After, Feature


def _module_of(function: type) -> str:
    if function.__module__ not in ("__main__", "__mp_main__"):
        return function.__module__
    return Path(getattr(sys.modules[function.__module__], "__file__", "__main__")).stem


def _can_be_imported(function: type) -> bool:
    return "<locals>" not in function.__qualname__ and not function.__module__.startswith("torch.")


class _Call:
    """One call of a function. Raises TypeError if the arguments are not plain data."""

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
        return [_internals.version_of(each) for each in self._tensors]

    def note(self, kind: str, result: Any, **members: int) -> int:
        pairs = zip(self._versions, self._read_versions(), strict=True)
        mutated = [position for position, (old, new) in enumerate(pairs) if old != new]
        results = tensors_in(result if isinstance(result, tuple | list) else [result])
        op = label_results(self._tensors + results)
        add_record({kind: op, **self._members, "mutated": mutated, **members})
        return op


def _is_noted(function: type) -> bool:
    """Under a transform, PyTorch calls the function again on plain tensors."""
    return is_noting() and _can_be_imported(function) and not _internals.is_in_transform()


def _by_position(
    function: Any, arguments: tuple[Any, ...], named: dict[str, Any]
) -> tuple[Any, ...]:
    """The arguments by position. With setup_context they include defaults, as in PyTorch.

    Raises TypeError for a keyword-only argument.
    """
    takes_context = not _internals.has_setup_context(function)
    if takes_context and not named:
        return arguments
    bound = inspect.signature(function.forward).bind(*[None] * takes_context, *arguments, **named)
    if not takes_context:
        bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(bound.kwargs)
    return bound.args[takes_context:]


class _Functions:
    def __init__(self) -> None:
        self._forwards: dict[int, int] = {}  # Each forward `op`, by autograd sequence number.

    def note_forward(self, function: type, /, *arguments: Any, **named: Any) -> After | None:
        if not _is_noted(function):
            return None
        try:
            call = _Call(function, _by_position(function, arguments, named))
        except TypeError:
            return None
        sequence = _internals.next_autograd_node()

        def after(result: Any) -> None:
            if result is not RAISED:
                self._forwards[sequence] = call.note("function", result)

        return after

    def note_backward(self, context: Any, *gradients: Any) -> After | None:
        function, sequence = _internals.forward_of(context)
        if not _is_noted(function):
            return None
        try:
            call = _Call(function, gradients)
        except TypeError:
            return None

        def after(result: Any) -> None:
            if result is not RAISED:
                call.note("backward", result, forward=self._forwards.get(sequence, 0))

        return after


def note_functions(undo: ExitStack) -> None:
    """A function that is not noted replays as its operators, or as a stand-in if it hides work."""
    feature, functions = Feature("autograd functions"), _Functions()
    with feature.guard():
        owner, name = _internals.function_apply()
        undo.callback(_recorder.restore_class_method)
        _recorder.wrap_class_method(
            owner, name, lambda original: feature.around(original, functions.note_forward)
        )
        for method in _internals.function_backwards():
            feature.watch(method, functions.note_backward, undo)
