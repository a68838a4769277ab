"""Replays the job's custom autograd functions, without the autograd engine."""

import copy
import functools
import json
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.function import Function, FunctionCtx

from .._internals import has_setup_context, prepare_context
from .._plain_values import from_json


class _Context(FunctionCtx):
    def __init__(self, needs_grad: list[bool]) -> None:
        self.needs_input_grad = tuple(needs_grad)
        self.to_save = ()
        prepare_context(self, len(needs_grad))

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        return tuple(self.to_save)


def _find_function(module: str, name: str) -> Any:
    """Imports nothing, and accepts only an autograd function that is defined in `module`."""
    found = functools.reduce(
        lambda owner, part: vars(owner)[part], name.split("."), sys.modules[module]
    )
    if not (isinstance(found, type) and issubclass(found, Function) and found.__module__ == module):
        raise TypeError(f"{module}.{name} is no autograd function")
    return found


def _tensors_of(result: Any) -> list[torch.Tensor]:
    results = result if isinstance(result, tuple | list) else [result]
    return [each for each in results if isinstance(each, torch.Tensor)]


class FunctionCalls:
    def __init__(self) -> None:
        # Both are keyed by the `op` of the forward call.
        self._backward_passes: Counter[int] = Counter()
        self._contexts: dict[int, list[_Context]] = {}

    def prepare(self, call: dict[str, Any]) -> Callable[[list[torch.Tensor]], list[torch.Tensor]]:
        note = json.loads(call["text"])
        try:
            function = _find_function(note["module"], note["name"])
        except KeyError:
            raise ImportError(
                f"the imported modules have no {note['module']}.{note['name']}"
            ) from None
        autocast = from_json(note.get("autocast"), [])
        device = torch.device(call["device"]).type
        if "backward" in note:
            self._backward_passes[note["forward"]] += 1
        run = self._backward if "backward" in note else self._forward

        def call_function(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
            with torch.no_grad(), torch.autocast(device, autocast, enabled=autocast is not None):
                return _tensors_of(run(function, note, from_json(note["arguments"], tensors)))

        return call_function

    def _forward(self, function: Any, note: dict[str, Any], arguments: list[Any]) -> Any:
        context = _Context(note["needs_grad"])
        # Restore requires_grad, because a function may use it to decide what to save.
        arguments = [
            each.detach().requires_grad_() if needs_grad else each
            for each, needs_grad in zip(arguments, note["needs_grad"], strict=True)
        ]
        if has_setup_context(function):
            result = function.forward(*arguments)
            function.setup_context(context, tuple(arguments), result)
        else:
            result = function.forward(context, *arguments)
        self._contexts[note["function"]] = [context] * self._backward_passes[note["function"]]
        return result

    def _backward(self, function: Any, note: dict[str, Any], gradients: list[Any]) -> Any:
        contexts = self._contexts.get(note["forward"])
        if not contexts:
            raise RuntimeError("its forward pass did not run")
        backward = function.backward if function.vjp is Function.vjp else function.vjp
        result = backward(copy.copy(contexts[-1]), *gradients)
        contexts.pop()
        return result
