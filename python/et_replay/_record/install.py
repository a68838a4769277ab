"""Installs the recorder in a process of the job, and tells Steps what the job does."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.optim import Optimizer

from .. import _internals
from .._dry_run import rank as dry_rank
from .._dry_run.steps import DrySteps
from .ancestors import Ancestors
from .availability import why_no_notes
from .cuda_graphs import cuda_graphs
from .gpu_clock import is_capturing
from .graph_scripts import keep_graph_scripts
from .inference import InferenceSteps
from .loaders import loaders
from .observer import DryRun, Options, Recording, rank_and_world_size
from .reasons import Progress
from .steps import NO_GROUP, Steps
from .watching import RAISED, After, Feature

_NO_STEP = (
    "no step ended. A step ends with that of the first torch.optim optimizer, or in a job that "
    "does not train, with the call of a module that has parameters; any other job calls et_replay.step()"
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
        cuda_graphs().defer(_steps.end_marked_step)


def _end_optimizer_step(reference: "weakref.ref[Optimizer]", is_outermost: bool) -> None:
    rule_out_inference()
    if (optimizer := reference()) is not None:
        _steps.end_optimizer_step(optimizer, is_outermost)


def _count_optimizer_steps() -> None:
    feature = Feature("optimizers' steps")
    depth = 0  # One optimizer may wrap another.

    def count(optimizer: Optimizer, /, *_: object, **__: object) -> After | None:
        nonlocal depth
        if torch.compiler.is_compiling():
            return None
        depth += 1
        _steps.begin_optimizer_step(optimizer)

        def after(result: object) -> None:
            nonlocal depth
            depth -= 1
            if result is not RAISED:
                step = (weakref.ref(optimizer), depth == 0)
                cuda_graphs().defer(partial(_end_optimizer_step, *step))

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

        return None if torch.compiler.is_compiling() or is_capturing() else after

    feature = Feature("steps that GradScaler skips")
    with feature.guard():
        feature.watch(_internals.scaler_step(), watch)


def _after_the_default_group(begin: Callable[[], None]) -> None:
    is_dry_run = isinstance(_steps, DrySteps)
    if not torch.distributed.is_available() and not is_dry_run:
        return
    feature = Feature("process groups", dry_rank.fail) if is_dry_run else Feature("ranks")
    with feature.guard():
        setter = _internals.default_group_setter()
        feature.watch(setter, lambda group: None if group is None else lambda _: begin())


def _watch_for_inference(inference: InferenceSteps) -> None:
    feature = Feature("the steps of inference", lambda _: rule_out_inference())
    with feature.guard():
        feature.watch((Optimizer, "__init__"), lambda *_, **__: inference.note_optimizer())
        feature.watch(_internals.backward_runner(), rule_out_inference)
        inference.watch(feature)


def _prepare_for_capture(options: Options, is_inductors: bool) -> Options | None:
    counters = [each for each in (_steps, _inference) if each is not None]
    for each in counters:
        each.leave_out_capture(is_inductors)
    is_too_late = _steps.has_failed or any(each.has_recorded for each in counters)
    is_busy = Recording.current is not None and not Recording.current.is_in_background
    # Inductor's graph is saved anyway, and only its collectives would be missing.
    is_known = is_inductors and rank_and_world_size()[1] == 1
    if is_too_late or is_busy or is_known or why_no_notes():
        return None
    _steps.remove_notes_before_step()
    return replace(options, is_capture=True)


def install(settings: dict[str, Any]) -> None:
    global _steps, _inference
    skip, steps = settings.pop("skip"), settings.pop("steps")
    dry_run = DryRun(**settings.pop("dry_run")) if "dry_run" in settings else None
    folder, socket = Path(settings.pop("folder")), settings.pop("socket")
    options = Options(folder, ancestors=Ancestors.inherit(), dry_run=dry_run, **settings)
    options = replace(options, is_first_step=skip == 0 and steps > 0)
    _steps = (Steps if dry_run is None else DrySteps)(options, skip, steps, socket)
    if dry_run is not None and isinstance(_steps, DrySteps):
        dry_rank.install(dry_run, _steps.report_positions)  # It replaces torch.cuda.CUDAGraph.
    _steps.give_reason(Progress.IMPORTED, NO_GROUP if options.hang_mode else _NO_STEP)
    graphs = cuda_graphs()
    graphs.on_launch, graphs.after_capture = _steps.note_forward, _steps.resume_hang_mode
    _count_optimizer_steps()
    _drop_steps_that_overflow()
    if not options.hang_mode:
        loaders.watch(options.run, options.anonymize)
        Feature("the first step").watch(
            (Optimizer, "__init__"), lambda *_, **__: _steps.note_optimizer()
        )
    if isinstance(_steps, DrySteps):
        graphs.prepare, graphs.after_capture = _steps.prepare_for_capture, _steps.note_calls
        _after_the_default_group(_steps.note_calls)
    elif options.hang_mode:
        _after_the_default_group(_steps.begin)
    else:
        _inference = InferenceSteps(options, skip, steps, socket, _steps)
        _steps.is_inference = True
        _watch_for_inference(_inference)
        graphs.prepare = partial(_prepare_for_capture, options)
        _after_the_default_group(_steps.join_job)
        keep_graph_scripts()
    if skip == 0 and not options.hang_mode:
        begin = _steps.begin_with_the_next_forward()
        Feature("new optimizers").watch((Optimizer, "__init__"), lambda *_, **__: begin)
