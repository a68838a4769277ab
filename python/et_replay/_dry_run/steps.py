"""The steps of a dry run. Its notes have the c10d calls of every step, traced or not."""

import os
import sys
import threading
import time
import traceback
from dataclasses import replace
from importlib import import_module
from typing import Any

import torch
from torch.optim import Optimizer

from .._record.job_code import Code, Host
from .._record.observer import Options, Recording, StepCost
from .._record.steps import Steps, final_exception, harmless, note_ending
from . import rank


def _recorder() -> Any:
    return import_module("et_replay._recorder")


class DrySteps(Steps):
    def __init__(self, options: Options, skip: int, steps: int, socket: str) -> None:
        super().__init__(options, skip, steps, socket)
        assert options.dry_run is not None
        self._dry_run = options.dry_run
        self._has_notes_file = False
        self._is_checking = False  # The recorded step has ended, and --check-steps goes on.
        self._last_capture: int | None = None  # The count of steps at the time.
        self._peak = self._peak_step = 0  # Of the GPU's memory.

    def give_up(self, error: Exception) -> None:
        rank.fail(str(error))

    def _can_follow(self, recording: Recording) -> bool:
        return False

    def _has_overflowed(self, optimizer: Optimizer) -> bool:
        return False

    def report_positions(self) -> None:
        """Tells et_record every second how far the rank is, for its progress and for a stall."""
        main, host = threading.get_ident(), Host(anonymizes=False)

        def place() -> str:
            frames = list(traceback.walk_stack(sys._current_frames().get(main)))
            kinds = [(*host.classify(frame.f_code), line) for frame, line in frames]
            own = (f"{file}:{line}" for kind, file, line in kinds if kind >= Code.LIBRARY)
            return next(own, "")

        def report() -> None:
            while True:
                time.sleep(1)
                _recorder().report_position(self._count, place())

        if self._options.ancestors.trainer_ranks == 0:
            threading.Thread(target=report, name="et_replay", daemon=True).start()

    @harmless
    def note_calls(self) -> None:
        """Goes on with the notes outside the traced step."""
        if self._recording is None:
            was_in_step = self._is_in_step
            self._begin(replace(self._options, is_untraced=True, resumes=self._has_notes_file))
            self._is_in_step = was_in_step

    def _begin_skipped_steps(self) -> None:
        self._is_in_step = False
        self.note_calls()

    def _begin(self, options: Options, unrecorded: StepCost | None = None) -> None:
        super()._begin(options if self._dry_run.traces else replace(options, is_untraced=True))
        self._has_notes_file = True

    def begin_optimizer_step(self, optimizer: Optimizer) -> None:
        if self._count == 0 and self._dry_run.traces:
            super().begin_optimizer_step(optimizer)

    def _label_step(self) -> None:
        if self._dry_run.traces:
            super()._label_step()

    def abandon(self) -> None:
        recording, self._recording = self._recording, None
        self._end_label()
        if recording is not None:
            recording.pause()

    def prepare_for_capture(self, _is_inductors: bool) -> Options | None:
        """A step that captures a CUDA graph is not a usual one, unless the one before did too."""
        is_usual = self._last_capture == self._count - 1
        if self._is_in_step and not self._is_checking:
            if is_usual or self._count > self._skip or self._count >= self._latest_skip:
                if self._dry_run.traces:
                    return None
            else:
                self._skip, self._is_in_step = self._count + 1, False
        if not self._is_in_step:
            self._last_capture = self._count
        self.abandon()
        return replace(self._options, is_capture=True)

    def _note_memory(self, *, writes: bool) -> None:
        use = _recorder().memory_use()
        if use["gpu_memory"] > 1.001 * self._peak:
            self._peak, self._peak_step = use["gpu_memory"], self._count + 1
        if writes and use["gpu_memory"] > 0 and self._recording is not None:
            if self._options.anonymize:
                use = {
                    name: each for name, each in use.items() if not name.endswith(("file", "line"))
                }
            gpu = self._dry_run.gpu
            use["named"] = self._dry_run.is_gpu_named
            use["fraction"] = torch.cuda.get_per_process_memory_fraction()
            use["place_of_gpu"] = import_module(".groups", __package__).place_of(use.pop("index"))
            self._recording.add_record(
                **use, step=self._peak_step, gpu=gpu["name"], capacity=gpu["total_memory"]
            )

    def _end_step(self) -> None:
        self._note_memory(writes=self._count >= self._skip and not self._is_checking)
        super()._end_step()

    def _follow(self) -> None:
        if self._dry_run.check_steps == 0:
            rank.stop(0)
        self._is_checking = True
        _recorder().await_other_ranks()
        self.note_calls()
        _recorder().end_checked_step(self._count, False)
        if self._count > self._dry_run.check_steps:
            self._end_checking(self._count + 1)
            rank.stop(0)

    def _end_later_step(self) -> None:
        """It stops only as step N + 1 ends, to see the evaluation or checkpoint that follows N."""
        is_last = self._count > self._dry_run.check_steps
        if self._ended is not None and self._ended.replicas is not None:
            self._ended.replicas.end_later_step(self._count, is_last=is_last)
        if not is_last:
            _recorder().end_checked_step(self._count, False)
            return
        self._end_checking(self._count)
        rank.stop(0)

    def _end_checking(self, step: int) -> None:
        self._note_memory(writes=True)
        _recorder().end_checked_step(step, True)

    @harmless
    def end_with_the_job(self) -> None:
        if self._pid != os.getpid():
            return
        if final_exception() is None:
            _recorder().report_exit()
        if not self._is_checking:
            self._note_memory(writes=True)
            has_step = self._steps_recorded_at_exit() > 0 and final_exception() is None
            super().end_with_the_job()
            if not has_step or self._dry_run.check_steps == 0:
                return
            self.note_calls()
            _recorder().end_checked_step(self._count, False)
        self._pid = 0
        self._end_checking(self._count + 1)
        if final_exception() is None:
            _recorder().keep_record('{"exited":true}')
        note_ending(final_exception())
