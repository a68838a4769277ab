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
    """In one write, so that ranks' lines stay apart. The job's log may be on a full disk."""
    with suppress(OSError, ValueError):
        print(f"et_record: {message}\n", end="", file=sys.stderr, flush=True)


class Feature:
    """A part of the recorder. Its first fault turns it off, and says what the recording lacks."""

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
        """A function that is no leaf calls the job's code, which torch.compile must still see."""

        # By this first argument and by the name, pybind11 tells it from a subclass's override.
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
        if undo is not None:
            # The class's own entry, which binds itself as the attribute above may not.
            undo.callback(setattr, owner, name, vars(owner)[name])
        setattr(owner, name, wrapper)
