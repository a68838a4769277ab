"""Wraps PyTorch's functions in the job's process, so that a fault of ours never reaches the job."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from .._internals import Method, uncompiled

# An observer gets a call's arguments before the call. It may return a function, which then gets
# the call's result, or RAISED.
After = Callable[[Any], None]
Observer = Callable[..., After | None]
RAISED = object()
_NO_ARGUMENT = object()


def tell(message: str) -> None:
    """Prints in one write, so that ranks' lines do not mix. Ignores errors such as a full disk."""
    with suppress(OSError, ValueError):
        print(f"et_record: {message}\n", end="", file=sys.stderr, flush=True)


class Feature:
    """A part of the recorder. Its first exception turns it off, and is reported to `on_fault`."""

    def __init__(self, what: str, on_fault: Callable[[str], None] = tell) -> None:
        self.has_failed = False
        self._what = what
        self._on_fault = on_fault

    def _fail(self, error: Exception) -> None:
        if not self.has_failed:
            self.has_failed = True
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
            self._on_fault(f"cannot note {self._what} with PyTorch {torch.__version__} ({cause})")

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001
            self._fail(error)

    @uncompiled
    def attempt(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        try:
            return function(*arguments, **named)
        except Exception as error:  # noqa: BLE001
            self._fail(error)
            return None

    def around(self, original: Any, observe: Observer, *, is_leaf: bool = False) -> Any:
        """Wraps `original`. Unless `is_leaf`, torch.compile may still compile the code it calls."""

        # pybind11 checks the first argument and the name to tell this from a subclass's override.
        def wrapper(first: Any = _NO_ARGUMENT, /, *rest: Any, **named: Any) -> Any:
            arguments = rest if first is _NO_ARGUMENT else (first, *rest)
            if torch.compiler.is_dynamo_compiling() or self.has_failed:
                return original(*arguments, **named)
            after = self.attempt(observe, *arguments, **named)
            result = RAISED
            try:
                result = original(*arguments, **named)
                return result
            finally:
                if after is not None:
                    self.attempt(after, result)

        wrapper.__code__ = wrapper.__code__.replace(co_name=original.__name__)
        return uncompiled(functools.wraps(original)(wrapper), recursively=is_leaf)

    def watch(
        self,
        method: Method,
        observe: Observer,
        undo: ExitStack | None = None,
        *,
        is_leaf: bool = False,
    ) -> None:
        owner, name = method
        wrapper = self.around(getattr(owner, name), observe, is_leaf=is_leaf)
        if undo is not None and name not in vars(owner):
            undo.callback(delattr, owner, name)
        elif undo is not None:
            # Restore the entry in vars(), because getattr may have bound or unwrapped a descriptor.
            undo.callback(setattr, owner, name, vars(owner)[name])
        setattr(owner, name, wrapper)
