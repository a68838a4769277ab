"""Installs the recorder in a process of the job, and tells Steps what the job does."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.optim import Optimizer

from .. import _internals
from .._dry_run import rank as dry_rank
from . import gpu_clock
from .ancestors import Ancestors
from .graph_scripts import keep_graph_scripts
from .inference import InferenceSteps
from .observer import DryRun, Options
from .reasons import Progress
from .steps import NO_GROUP, Steps
from .watching import RAISED, After, Feature

_NO_STEP = (
    "no step ended. A step ends with that of the first torch.optim optimizer, or in a job that "
    "does not train, with a model's call; any other job calls et_replay.step()"
)

_steps: Steps
_inference: InferenceSteps | None = None


def rule_out_inference(*_: object, **__: object) -> None:
    """Call this when the job trains, or itself chooses what to record."""
    if _inference is not None and not torch.compiler.is_compiling():
        _inference.rule_out()
        _steps.is_inference = False


def end_marked_step() -> None:
    if not torch.compiler.is_compiling():
        rule_out_inference()
        _steps.end_marked_step()


def _count_optimizer_steps() -> None:
    feature = Feature("optimizers' steps")
    depth = 0  # One optimizer may wrap another.

    def count(optimizer: Optimizer, /, *_: object, **__: object) -> After | None:
        nonlocal depth
        if torch.compiler.is_compiling():
            return None
        depth += 1

        def after(result: object) -> None:
            nonlocal depth
            depth -= 1
            if result is not RAISED:
                _steps.end_optimizer_step(optimizer, depth == 0)

        return after

    with feature.guard():
        _internals.wrap_optimizer_steps(
            lambda step: feature.attempt(feature.around, step, count) or step
        )


def _drop_steps_that_overflow() -> None:
    def watch(_scaler: object, optimizer: Optimizer, /, *_: object, **__: object) -> After | None:
        before = _steps.optimizer_steps

        def after(result: object) -> None:
            if result is not RAISED and _steps.optimizer_steps == before:
                _steps.drop_step(optimizer)

        return None if torch.compiler.is_compiling() else after

    feature = Feature("steps that GradScaler skips")
    with feature.guard():
        feature.watch(_internals.scaler_step(), watch)


def _after_the_default_group(begin: Callable[[], None]) -> None:
    if not torch.distributed.is_available() and not _steps.is_dry_run:
        return
    feature = Feature("process groups", dry_rank.fail) if _steps.is_dry_run else Feature("ranks")
    with feature.guard():
        setter = _internals.default_group_setter()
        feature.watch(setter, lambda group: None if group is None else lambda _: begin())


def _watch_for_inference(inference: InferenceSteps) -> None:
    feature = Feature("the steps of inference", lambda _: rule_out_inference())
    with feature.guard():
        feature.watch((Optimizer, "__init__"), rule_out_inference)
        feature.watch(_internals.backward_runner(), rule_out_inference)
        inference.watch(feature)


def install(settings: dict[str, Any]) -> None:
    global _steps, _inference
    skip, steps = settings.pop("skip"), settings.pop("steps")
    dry_run = DryRun(**settings.pop("dry_run")) if "dry_run" in settings else None
    folder, socket = Path(settings.pop("folder")), settings.pop("socket")
    options = Options(folder, ancestors=Ancestors.inherit(), dry_run=dry_run, **settings)
    _steps = Steps(options, skip, steps, socket)
    _steps.give_reason(Progress.IMPORTED, NO_GROUP if options.hang_mode else _NO_STEP)
    gpu_clock.watch_captures()
    _count_optimizer_steps()
    _drop_steps_that_overflow()
    if dry_run is not None:
        dry_rank.install(dry_run)
    if options.hang_mode or dry_run is not None:
        _after_the_default_group(_steps.begin if options.hang_mode else _steps.begin_before_step)
    else:
        _inference = InferenceSteps(options, skip, steps, socket, _steps)
        _steps.is_inference = True
        _watch_for_inference(_inference)
        _after_the_default_group(_steps.join_job)
        keep_graph_scripts()
    if skip == 0 and not options.hang_mode:
        begin = _steps.begin_with_the_next_forward()
        Feature("new optimizers").watch((Optimizer, "__init__"), lambda *_, **__: begin)
