"""Notes what no operator shows: waits for collectives, CUDA events, and a stalled rank."""

import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from .. import _recorder
from .watching import RAISED, After, Feature


def _note_wait(work: Any, *_: object, **__: object) -> After:
    _recorder.begin_wait(work)
    return lambda result: _recorder.end_wait(work, result is RAISED)


def _note_poll(work: Any) -> After:
    return lambda result: None if result is False or result is RAISED else _recorder.release(work)


def _note_sync(awaited: Any = None, *_: object, **__: object) -> None:
    """When the host waits for an event, a stream or the device, later work on all streams waits."""
    if not isinstance(awaited, torch.cuda.Event):
        _recorder.note_event(False, id(awaited), getattr(awaited, "stream_id", None))
    _recorder.note_event(True, id(awaited), None)
    _recorder.release(None)


def _note_event(waits: bool, event: Any, stream: Any = None) -> None:
    stream = torch.cuda.current_stream() if stream is None else stream
    _recorder.note_event(waits, id(event), stream.stream_id)


def note_waits(undo: ExitStack, on_fault: Callable[[str], None]) -> None:
    if not torch.distributed.is_available():
        return
    feature = Feature("waits for collectives", on_fault)
    watch = partial(feature.watch, undo=undo, is_leaf=True)
    with feature.guard():
        work = torch.distributed.Work
        watch((work, "wait"), _note_wait)
        watch((work, "get_future"), _recorder.release)
        for name in ("is_completed", "synchronize", "block_current_stream"):
            watch((work, name), _note_poll)


def note_events(undo: ExitStack, on_fault: Callable[[str], None]) -> None:
    feature = Feature("CUDA events", on_fault)
    watch = partial(feature.watch, undo=undo, is_leaf=True)
    with feature.guard():
        for owner in (torch.cuda, torch.cuda.Stream, torch.cuda.Event):
            watch((owner, "synchronize"), _note_sync)
        watch((torch.cuda.Event, "record"), partial(_note_event, False))
        watch((torch.cuda.Event, "wait"), partial(_note_event, True))


def watch_for_stall(undo: ExitStack, on_fault: Callable[[], None]) -> None:
    """Notes where the calling thread is while it makes no c10d call.

    It does so after 0.5 s, and then at intervals that double up to 30 s.
    """
    watched, stopped = threading.get_ident(), threading.Event()

    def watch() -> None:
        progress, idle_s, next_s = -1, 0.0, 0.5
        while not stopped.wait(0.25):
            if _recorder.fault():
                return on_fault()
            idle_s += 0.25
            if progress != (progress := _recorder.progress()):
                idle_s, next_s = 0.0, 0.5
            elif idle_s >= next_s:
                _recorder.note_idle(idle_s, sys._current_frames().get(watched))
                next_s += min(next_s, 30)

    threading.Thread(target=watch, name="et_replay", daemon=True).start()
    undo.callback(stopped.set)
