"""Records what a CUDA graph captures, and adds that to the trace at each of its launches."""

import functools
import traceback
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import torch

from .. import _internals
from . import gpu_clock
from .observer import Options, Recording
from .watching import RAISED, After, Feature


@dataclass
class _Graph:
    capture: Any = None  # From the recorder, unless the capture was not recorded.
    # A dry run traces a capture that every step makes, and that stands for the first launch.
    traced_in: Recording | None = None
    sources: dict[str, str] = field(default_factory=dict)  # Of its Triton kernels.
    before_launch: list[Callable[[], None]] = field(default_factory=list)
    after_launch: list[Callable[[], None]] = field(default_factory=list)


def _is_inductors() -> bool:
    """With mode="reduce-overhead", the compiled graph around a launch already has its work."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
    return any(map(_internals.is_inductors_code, files))


def _current_stream() -> int:
    return int(torch.cuda.current_stream().stream_id)


class CudaGraphs:
    def __init__(self) -> None:
        # Called before a capture. It returns the options to record that with, or None not to.
        self.prepare: Callable[[bool], Options | None] = lambda _: None
        self.after_capture: Callable[[], None] = lambda: None
        self.on_launch: Callable[[], None] = lambda: None
        self._graphs: weakref.WeakKeyDictionary[Any, _Graph] = weakref.WeakKeyDictionary()
        self._open: _Graph | None = None
        self._recording: Recording | None = None
        self._stream = 0
        # After a fault in a capture, launches must still be watched, to report their missing work.
        self._capturing = Feature("the capture of a CUDA graph")
        feature, owner = Feature("CUDA graphs", self._end_notes), torch.cuda.CUDAGraph
        with feature.guard():
            feature.watch((owner, "capture_begin"), self._begin_capture, is_leaf=True)
            feature.watch((owner, "capture_end"), lambda *_: self._end_capture, is_leaf=True)
            feature.watch((owner, "replay"), self._launch, is_leaf=True)

    def defer(self, action: Callable[[], None], *, is_before: bool = False) -> None:
        """Calls `action` now or, during a capture, before or after each launch of that graph."""
        if self._open is None:
            return action()
        actions = self._open.before_launch if is_before else self._open.after_launch
        if action not in actions:  # One launch is one step, however many it holds.
            actions.append(action)

    @staticmethod
    def _end_notes(why: str) -> None:
        if Recording.current is not None and Recording.current.is_tracing:
            Recording.current.end_notes(why)

    def _begin_capture(self, graph: Any, *_: object, **__: object) -> After:
        is_inductors = _is_inductors()
        options = self.prepare(is_inductors)
        self._open = self._graphs[graph] = _Graph()
        if options is not None:
            self._stream = _current_stream()
            self._recording = self._capturing.attempt(Recording, options)
        elif Recording.current is not None and Recording.current.is_dry_run:
            self._open.traced_in = Recording.current
        elif not is_inductors:
            self._end_notes("a CUDA graph was captured in the recording, and its work did not run")
        gpu_clock.count_captures(1)
        return lambda result: self._end_capture(result) if result is RAISED else None

    def _end_capture(self, _result: object) -> None:
        gpu_clock.count_captures(-1)
        graph, recording, self._open, self._recording = self._open, self._recording, None, None
        if graph is not None and recording is not None:
            graph.capture = self._capturing.attempt(recording.end_capture, self._stream)
            graph.sources = recording.sources
            self.after_capture()

    def _launch(self, launched: Any) -> After:
        graph = self._graphs.get(launched, _Graph())
        self.on_launch()
        for action in graph.before_launch:
            self.defer(action, is_before=True)
        recording = Recording.current
        label = None
        if recording is not None and recording is graph.traced_in:
            graph.traced_in = None
        elif recording is not None and recording.is_tracing:
            label = self._note(graph, recording)
        elif recording is not None and recording.is_dry_run and graph.capture is not None:
            import_module("et_replay._recorder").note_launch(graph.capture, 0)

        def after(result: object) -> None:
            if label is not None:
                _internals.exit_label(label)
            for action in graph.after_launch if result is not RAISED else ():
                self.defer(action)

        return after

    def _note(self, graph: _Graph, recording: Recording) -> Any:
        from .. import _recorder
        from .noting import begin_label, own_time

        label, _ = begin_label("## et_replay CUDA graph ##", ())
        with own_time():
            if graph.capture is not None:
                _recorder.note_launch(graph.capture, _current_stream())
                for name, source in graph.sources.items():
                    recording.save_source(name, source)
            elif not _is_inductors():
                self._end_notes("the job launched a CUDA graph whose capture et_record did not see")
        return label


@functools.cache
def cuda_graphs() -> CudaGraphs:
    """The first call starts to watch, for the rest of the process."""
    return CudaGraphs()
