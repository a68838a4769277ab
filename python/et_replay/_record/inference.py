"""Finds the steps of a job that does not train, and records one in case it never does."""

import functools
import sys
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from types import FrameType
from typing import Any

import torch

from .. import _internals
from .._programs import Error
from .cuda_graphs import cuda_graphs
from .observer import Options, StepCost
from .reasons import Progress
from .steps import Steps, harmless
from .watching import Feature

# With more skipped steps than this, the user has said that the job is long.
_MOST_SPARE_STEPS = 2


def _outermost_generate() -> FrameType | None:
    found, frame = None, sys._getframe().f_back
    while frame is not None:
        if frame.f_code.co_name == "generate":
            found = frame
        frame = frame.f_back
    return found


def _is_new(frame: FrameType) -> bool:
    """Marks the frame itself. Holding it would keep its locals, such as the KV cache, alive."""
    is_new = frame.f_trace is None
    if is_new:
        frame.f_trace = lambda *_: None
    return is_new


class InferenceSteps(Steps):
    """A step begins with each call of the job's first model, and lasts until the next or the exit.

    All calls inside one call of a function named `generate` are one step. A script may make only
    one or two calls, so the skipped steps are recorded too, and each replaces the one before. That
    is not done once the job has an optimizer, as it is then likely to train.
    """

    def __init__(
        self, options: Options, skip: int, steps: int, socket: str, training: Steps
    ) -> None:
        draft = replace(options, folder=options.folder / ".inference", is_draft=True)
        super().__init__(draft, skip, steps, socket)
        self._hook, self._watching = ExitStack(), ExitStack()
        self._has_optimizer = False
        self._has_begun = False
        self._keeps_spares = skip <= _MOST_SPARE_STEPS
        self._training = training

    def watch(self, feature: Feature) -> None:
        @_internals.uncompiled
        def find_model(module: torch.nn.Module, _inputs: object) -> None:
            if not torch.compiler.is_compiling():
                feature.attempt(self._adopt, module, feature)

        # A hook that Dynamo has traced would cost the job a second compilation when it is removed.
        @functools.cache
        def watch_compiler() -> None:
            begin, _ = _internals.compiling_edges()
            feature.watch(begin, lambda *_: self._hook.close(), is_leaf=True)

        if self._skip > 0:
            self._hook.callback(_internals.hook_all_modules(find_model))
            feature.watch(_internals.inductor_setup(), lambda *_, **__: watch_compiler())

    def note_optimizer(self) -> None:
        self._has_optimizer = True
        if self._has_begun:
            self.rule_out()
        self._keeps_spares = False

    def _adopt(self, module: torch.nn.Module, feature: Feature) -> None:
        """Watches the model's class, since a hook on the model would be saved along with it."""
        if next(module.parameters(), None) is None or torch.utils.data.get_worker_info():
            return
        self._hook.close()
        if self._has_optimizer and torch.is_grad_enabled():
            return
        kind: Any = type(module)
        own: Callable[..., Any] | None = vars(kind).get("__call__")
        self._leader = weakref.ref(module)

        def call(model: Any, /, *arguments: Any, **named: Any) -> Any:
            parent: Any = super(kind, model)
            return parent.__call__(*arguments, **named)

        inherited = _internals.uncompiled(call, recursively=False)
        kind.__call__ = feature.around(own or inherited, lambda model, *_, **__: self._call(model))
        if own is None:
            self._watching.callback(delattr, kind, "__call__")
        else:
            self._watching.callback(setattr, kind, "__call__", own)
        self._call(module)

    def _call(self, model: torch.nn.Module) -> None:
        if model is self._leader() and not torch.compiler.is_compiling():
            cuda_graphs().defer(self._begin_step, is_before=True)

    @harmless
    def _begin_step(self) -> None:
        if self._has_optimizer and torch.is_grad_enabled():
            return self.rule_out()
        if (generate := _outermost_generate()) is not None:
            if not _is_new(generate) and self._has_begun:
                return
            self._are_marked = True  # Longer answers are more of the same work, not other work.
        if self._has_begun:
            self._end_step()
        elif self._keeps_spares:
            self.begin()
        self._has_begun = True

    def _begin(self, options: Options, unrecorded: StepCost | None = None) -> None:
        # They would end here, and if other ranks run no model this one would seem to have left.
        self._training.remove_notes_before_step()
        super()._begin(options, unrecorded)
        self._idle_optimizers = None

    def _note_first_step(self) -> None:
        self.give_reason(Progress.STEPPED, self._why_too_short())

    def _end_skipped_step(self) -> None:
        if self._keeps_spares:
            self._discard()
            self.begin()
        else:
            super()._end_skipped_step()

    def report(self, error: Exception) -> None:
        """Prints nothing, because the job may yet train."""
        self.give_reason(Progress.IMPORTED, str(error))

    def rule_out(self) -> None:
        self._hook.close()
        self._watching.close()
        self.has_failed = True
        drafts = [each for each in (self._following, self._recording, self._ended) if each]
        with suppress(Error):
            self._stop_counting()
            self._end_label()
            for draft in drafts:
                draft.remove()
        self._following = self._recording = self._ended = None

    def _steps_recorded_at_exit(self) -> int:
        return max(self._count + 1 - self._skip, 1)
