"""Counts the steps of a job that et_record started, and records the chosen ones."""

import atexit
import functools
import multiprocessing.util
import os
import resource
import statistics
import sys
import time
import traceback
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import torch
from torch.optim import Optimizer

from .. import _internals
from .._internals import uncompiled
from .._programs import Error
from . import digest_key, gpu_clock
from .availability import why_no_notes
from .job_code import LiveObjects
from .loaders import loaders
from .observer import Options, Recording, StepCost, rank_and_world_size
from .reasons import Progress, give_reason
from .watching import Feature, tell

if TYPE_CHECKING:
    from .later_steps import LaterSteps
    from .step_facts import StepFacts

HEAVIER_FACTOR = 2  # Routing and dropped layers move the count of layers by less.
_MOST_PUT_OFF = 8  # A job may capture a CUDA graph in every step.
NO_GROUP = "no process called init_process_group"


def harmless(method: Callable[..., None]) -> Callable[..., None]:
    """Makes an exception in the method end the recording, and not the job."""

    @functools.wraps(method)
    def guarded(self: "Steps", *arguments: Any) -> None:
        if self.has_failed:
            return
        try:
            method(self, *arguments)
        except Exception as error:  # noqa: BLE001
            self.give_up(error)

    return uncompiled(guarded)


def _with_totals(ends: list[StepCost]) -> list[StepCost]:
    """Appends the current time and page-fault count to `ends`.

    During a CUDA graph capture it returns [], as neither this step nor the next can be timed.
    """
    if not gpu_clock.synchronize():
        return []
    faults = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    return [*ends, StepCost(1000 * time.perf_counter(), faults)]


def _usual_step(totals: list[StepCost]) -> StepCost | None:
    if len(totals) < 2:
        return None
    return StepCost(
        statistics.median_low(end.ms - began.ms for began, end in pairwise(totals)),
        # The mean, since the heap may shrink in only some steps.
        (totals[-1].page_faults - totals[0].page_faults) // (len(totals) - 1),
    )


def final_exception() -> BaseException | None:
    """multiprocessing catches a child's exception, so that shows only in sys.exc_info()."""
    return getattr(sys, "last_value", None) or sys.exc_info()[1]


def note_ending(error: BaseException | None) -> None:
    from .. import _recorder

    if error is None:
        Recording.end_hang_mode()
    elif isinstance(error, Exception) and error.__traceback__ is not None:
        *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
        _recorder.note_raise(innermost)


class Steps:
    def __init__(self, options: Options, skip: int, steps: int, socket: str) -> None:
        """If `steps` is 0, every step after the skipped ones is recorded."""
        self.has_failed = False
        self.is_inference = False  # So far the job has neither trained nor marked a step.
        self.optimizer_steps = 0
        self.give_reason = functools.partial(give_reason, socket)
        self._options, self._skip, self._steps = options, skip, steps
        self._count = 0
        self._latest_skip = skip + _MOST_PUT_OFF
        self._are_marked = False
        self._leader: Callable[[], object] = lambda: None
        self._graph_nodes = 0
        self._ends: list[StepCost] = []  # Running totals at the ends of the last skipped steps.
        self._recording: Recording | None = None
        self._ended: Recording | None = None
        self._following: Recording | None = None  # Hang mode, from the recorded step's end on.
        self._later_steps: LaterSteps | None = None
        self._preceding: Recording | None = None  # Hang mode, until the recorded step begins.
        self._stepped: set[int] = set()  # Ids of optimizers that ran since the last skipped step.
        self._stepped_before: set[int] = set()  # Ids of those that ran in the last skipped step.
        self._label: Any = None
        self._pid = 0  # The process that began recording.
        self._is_in_step = False
        self._has_peers = False
        self._place: tuple[int, int] | None = None  # The rank and world size of the steps so far.

    def give_up(self, error: Exception) -> None:
        self.has_failed = True
        self.report(error)
        self.abandon()

    def report(self, error: Exception) -> None:
        tell(f"the recording has ended, and the job goes on: {error}")
        self.give_reason(Progress.FAULT, str(error))

    @harmless
    def join_job(self) -> None:
        """Restarts the step count if the process's rank has changed, as in Lightning's launcher."""
        before, (rank, world_size) = self._place, rank_and_world_size()
        Recording.end_hang_mode()
        self._stop_following()
        if before is not None and before != (rank, world_size) and before[1] <= world_size:
            self._restart()
        self._has_peers = world_size > max(self._options.ancestors.trainer_ranks, 1)
        if self._has_peers and not self._options.hang_mode:
            digest_key.agree()
        if recorder := sys.modules.get("et_replay._recorder"):
            recorder.reset_call_totals()
        self.resume_hang_mode()

    @harmless
    def resume_hang_mode(self) -> None:
        """Until the step, it goes to a subfolder, so that it displaces no recording."""
        if self._has_peers and Recording.current is None and self._count < self._skip:
            folder = self._options.folder / "before-step"
            self._call_at_exit()
            with suppress(Error):  # The step's own recording reports the cause.
                self._preceding = Recording(
                    replace(self._options, folder=folder, hang_mode=True, is_draft=True)
                )

    def _discard(self) -> None:
        self._end_label()
        self._stop_counting()
        recording, self._recording = self._recording, None
        if recording is not None:
            recording.discard()

    @harmless
    def leave_out_capture(self, is_inductors: bool) -> None:
        """A step that captures a CUDA graph is not a usual one, so the next is recorded instead."""
        self._ends = []
        if is_inductors or self._options.hang_mode:
            return
        if self._recording is not None and self._count < max(self._skip, self._latest_skip):
            self._discard()
            self._skip = max(self._skip, self._count + 1)
        elif self._following is not None and Recording.current is self._following:
            self._following.add_record(captured_after=self._count)

    @property
    def has_recorded(self) -> bool:
        return self._ended is not None

    def _restart(self) -> None:
        self._discard()
        self._ended = self._place = None
        self._count, self._ends, self._is_in_step = 0, [], False
        self._leader = lambda: None
        if self._skip == 0:
            self.begin_with_the_next_forward()

    def begin_with_the_next_forward(self) -> Callable[..., None]:
        """Recording does not begin on import, because launchers import PyTorch too."""

        @uncompiled
        def before_forward(*_: object) -> None:
            if not torch.compiler.is_compiling():
                remove_hook()
                self.begin_first_step()

        remove_hook = lambda: None
        with Feature("the first forward pass").guard():
            remove_hook = _internals.hook_all_modules(before_forward)
        return before_forward

    @harmless
    def begin_first_step(self) -> None:
        is_new = not self._is_in_step and self._count == 0 and self._pid in (0, os.getpid())
        if self._skip == 0 and is_new and torch.utils.data.get_worker_info() is None:
            self.begin()

    @harmless
    def begin(self, unrecorded: StepCost | None = None) -> None:
        self._begin(self._options, unrecorded)
        self._label_step()

    def _begin(self, options: Options, unrecorded: StepCost | None = None) -> None:
        self._place = rank_and_world_size()
        if self._place[1] <= options.ancestors.trainer_ranks:
            raise Error(
                "the job's trainer started this process, and the recording is the trainer's", 2
            )
        self._call_at_exit()
        self.abandon()
        self._recording = Recording(options, unrecorded)
        self._is_in_step = True
        # A job that calls et_replay.step() chooses what a step holds.
        if self._can_follow(self._recording) and not self._are_marked:
            from .later_steps import LaterSteps

            self._later_steps = LaterSteps(self._skip)

    def _call_at_exit(self) -> None:
        if self._pid != os.getpid():
            self._pid = os.getpid()
            atexit.register(self.end_with_the_job)
            # A multiprocessing child runs these finalizers at its exit, and no atexit handlers.
            multiprocessing.util.Finalize(None, self.end_with_the_job, exitpriority=0)

    def _can_follow(self, recording: Recording) -> bool:
        return recording.has_notes and not recording.has_failed and not self._options.hang_mode

    def _follow(self) -> None:
        """Goes on in hang mode, so that a later failure or hang is reported too."""
        if self._ended is not None and self._can_follow(self._ended):
            with suppress(Error):  # The user may have moved the recording away.
                self._following = Recording(replace(self._options, hang_mode=True, after_step=True))
        if self._later_steps is not None:
            self._later_steps.watch_later_steps()

    def _stop_counting(self) -> None:
        later_steps, self._later_steps = self._later_steps, None
        if later_steps is not None:
            later_steps.stop()

    def _stop_following(self) -> None:
        following, self._following = self._following, None
        if following is not None:
            self._stop_counting()
            following.end(has_whole_step=False)
            self._ended = None  # Its notes were open until now, so nothing is added by path.

    def _label_step(self) -> None:
        if self._steps != 1 and self._recording is not None and not self._options.hang_mode:
            name = f"ProfilerStep#{self._count}"
            self._label = _internals.enter_label(name)

    def _end_label(self) -> None:
        if self._label is not None:
            _internals.exit_label(self._label)
            self._label = None

    def _end(self, has_whole_step: bool) -> None:
        self._end_label()
        recording, self._recording = self._recording, None
        if recording is None:
            return
        # A job that calls et_replay.step() chooses what a step holds, so idle optimizers are fine.
        if has_whole_step and recording.idle_optimizers is not None and not self._are_marked:
            can_compare = self._steps == 1 and self._skip > 1
            busy = self._stepped & self._stepped_before if can_compare else self._stepped
            for parameters in recording.idle_optimizers.count_parameters(busy):
                recording.add_record(idle_optimizer=parameters)
        recording.end(has_whole_step=has_whole_step)
        self._ended = recording
        if has_whole_step and not self._options.is_draft:
            loaders.stop_counting()
            self.give_reason(Progress.RECORDED, "the job moved or removed its recording")
            self.remove_notes_before_step()

    def remove_notes_before_step(self) -> None:
        preceding, self._preceding = self._preceding, None
        if preceding is not None:
            preceding.remove()

    def abandon(self) -> None:
        with suppress(Exception):
            self._stop_counting()
            self._stop_following()
            self._end(has_whole_step=False)

    def _has_overflowed(self, optimizer: Optimizer) -> bool:
        """GradScaler calls a fused optimizer's step even after an overflow, with `found_inf` set."""
        found_inf = getattr(optimizer, "found_inf", None)
        if not isinstance(found_inf, torch.Tensor) or gpu_clock.is_capturing():
            return False
        _internals.show_operators(False)
        try:
            return bool(found_inf.cpu().any())
        finally:
            _internals.show_operators(True)

    def _is_choosing(self) -> bool:
        """Whether the first step to record has not ended yet."""
        return self._count <= self._skip and not self._are_marked and not self._options.hang_mode

    @harmless
    def end_optimizer_step(self, optimizer: Optimizer, is_outermost: bool) -> None:
        """A step ends when the first optimizer steps, if a forward pass ran since it last did."""
        if self._is_choosing() and self._has_overflowed(optimizer):
            self.drop_step(optimizer)
            return
        self.optimizer_steps += 1
        if self._count < self._skip or self._recording is not None:
            self._stepped.add(id(optimizer))
        if not is_outermost:
            return
        if self._leader() is None:
            if self._following is not None:
                self._stop_counting()  # Another model trains from here on.
            self._leader = weakref.ref(optimizer)
        if self._are_marked or self._leader() is not optimizer:
            return
        before, self._graph_nodes = self._graph_nodes, _internals.next_autograd_node()
        if before != self._graph_nodes or not before:
            self._end_step()

    def note_forward(self) -> None:
        """Call this for work that may be a forward pass though autograd does not see it."""
        self._graph_nodes = 0

    @harmless
    def drop_step(self, optimizer: Optimizer) -> None:
        """Drops a step whose update GradScaler skipped. It would otherwise merge with the next."""
        leader = self._leader() or optimizer
        if self._are_marked or self._options.hang_mode or leader is not optimizer:
            return
        if self._count < self._skip and self._ends:
            self._ends = _with_totals([])
        elif self._count == self._skip and self._recording is not None:
            self.begin(_usual_step(self._ends))

    @harmless
    def end_marked_step(self) -> None:
        if not self._are_marked and not self._options.hang_mode and self._skip > 0:
            self.abandon()
            self._count, self._ends = 0, []
            self._begin_skipped_steps()
        elif not self._are_marked and self._count > 0:
            self._count -= 1
        self._are_marked = True
        self._end_step()

    def _begin_skipped_steps(self) -> None:
        """Called when the count of steps starts again. A real job notes nothing more in them."""

    def _end_step(self) -> None:
        self._count += 1
        if self._count == 1:
            self._note_first_step()
        if self._options.hang_mode:
            if self._count == 1 and self._recording is not None:
                self._recording.name_modules(LiveObjects.find())
        elif self._count <= self._skip:
            if facts := self._facts():
                facts.end_skipped_step()
            self._end_skipped_step()
        elif self._steps == 0 or self._count <= self._skip + self._steps:
            self._end_recorded_step()
        else:
            self._end_later_step()

    def _facts(self) -> "StepFacts | None":
        if not self._has_notes:
            return None
        from .step_facts import step_facts

        return step_facts

    @functools.cached_property
    def _has_notes(self) -> bool:
        return not self._options.hang_mode and not why_no_notes()

    @harmless
    def begin_optimizer_step(self, optimizer: Optimizer) -> None:
        if self._count == 0 and rank_and_world_size()[1] > 1 and self._has_notes:
            from .replica_notes import note_initial_values

            Feature("the parameters' first values").attempt(note_initial_values, optimizer)

    @harmless
    def note_optimizer(self) -> None:
        """The first step begins about now, unless a step has ended."""
        if self._count == 0 and self._skip > 0 and (facts := self._facts()):
            facts.begin_step()

    def _end_later_step(self) -> None:
        is_followed = self._following is not None and Recording.current is self._following
        later = self._later_steps
        if later is not None and not (is_followed and later.end_later_step(self._count)):
            self._stop_counting()
        if is_followed and self._ended is not None and self._ended.gate is not None:
            self._ended.gate.end_later_step(later.counts if later is not None else [])
        if is_followed and self._ended is not None and self._ended.replicas is not None:
            self._ended.replicas.end_later_step(self._count)

    def _note_first_step(self) -> None:
        self._place = self._place or rank_and_world_size()
        self._options.ancestors.note_step(self._place[1])
        self.give_reason(Progress.STEPPED, self._why_too_short())

    def _end_recorded_step(self) -> None:
        if self._later_steps is not None:
            self._later_steps.end_recorded_step()
        if self._count != self._skip + self._steps:
            if self._recording is not None and self._recording.gate is not None:
                self._recording.gate.end_recorded_step()
            if self._recording is not None and self._recording.replicas and self._steps == 0:
                self._recording.replicas.end_recorded_step()
            self._end_label()
            self._label_step()
            return
        self._end(has_whole_step=True)
        self._follow()

    def _why_too_short(self) -> str:
        if self._options.hang_mode:
            return NO_GROUP
        return (
            f"the job ended before step {self._skip + 1} did, which is the first to record. "
            "Run it for longer, or lower --skip"
        )

    def _end_skipped_step(self) -> None:
        """Times only the later half of the skipped steps, at most nine. The first ones are slow."""
        self._stepped_before, self._stepped = self._stepped, set()
        if self._skip - self._count > min(self._skip // 2, 9):
            return
        self._ends = _with_totals(self._ends)
        if self._count == self._skip:
            self.begin(_usual_step(self._ends))

    def _steps_recorded_at_exit(self) -> int:
        """With --skip 0, the whole of an inference job is its step."""
        return self._count - self._skip + self.is_inference

    @harmless
    def end_with_the_job(self) -> None:
        if self._pid != os.getpid():
            return
        error = final_exception()
        if self._recording is not None:
            recorded = self._steps_recorded_at_exit()
            self._end(has_whole_step=recorded > 0 and error is None)
            if 0 < recorded < self._steps and not self._options.hang_mode and error is None:
                tell(f"the job ended after {recorded} of the {self._steps} steps to record")
        if Recording.current is not None and Recording.current.is_in_background:
            note_ending(error)
        if self._preceding is not None:
            self._preceding.end(has_whole_step=False)
        self._stop_following()
        if self._ended is not None and error is None:
            self._ended.note_exit()
