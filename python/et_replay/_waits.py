"""Shows the recorder what no operator does: waits, events, and a rank that stands still."""

import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch

from . import _recorder
from ._noting import wrap


# These keep the methods' names, by which pybind11 tells them from a subclass's overrides.
def _noting_wait(original: Any) -> Any:
    def wait(self: Any, *arguments: Any, **named: Any) -> Any:
        _recorder.begin_wait(self)
        has_failed = True
        try:
            result = original(self, *arguments, **named)
            has_failed = False
            return result
        finally:
            _recorder.end_wait(self, has_failed)

    return wait


def _noting_future(original: Any) -> Any:
    def get_future(self: Any) -> Any:
        _recorder.release(self)
        return original(self)

    return get_future


def _noting_poll(original: Any) -> Any:
    def poll(self: Any) -> Any:
        if (result := original(self)) is not False:
            _recorder.release(self)
        return result

    return poll


def _noting_sync(original: Any) -> Any:
    """The host's wait for an event, a stream or the device holds back every stream."""

    def synchronize(*arguments: Any, **named: Any) -> Any:
        awaited = arguments[0] if arguments else None
        if not isinstance(awaited, torch.cuda.Event):
            _recorder.note_event(False, id(awaited), getattr(awaited, "stream_id", None))
        _recorder.note_event(True, id(awaited), None)
        _recorder.release(None)
        return original(*arguments, **named)

    return synchronize


def _noting_event(waits: bool) -> Callable[[Any], Any]:
    def make(original: Any) -> Any:
        def use(self: Any, stream: Any = None) -> Any:
            stream = torch.cuda.current_stream() if stream is None else stream
            _recorder.note_event(waits, id(self), stream.stream_id)
            return original(self, stream)

        return use

    return make


def note_waits(undo: ExitStack) -> None:
    if torch.distributed.is_available():
        work = torch._C._distributed_c10d.Work
        wrap(undo, work, "wait", _noting_wait)
        wrap(undo, work, "get_future", _noting_future)
        for name in ("is_completed", "synchronize", "block_current_stream"):
            wrap(undo, work, name, _noting_poll)


def note_events(undo: ExitStack) -> None:
    for owner in (torch.cuda, torch.cuda.Stream, torch.cuda.Event):
        wrap(undo, owner, "synchronize", _noting_sync)
    wrap(undo, torch.cuda.Event, "record", _noting_event(waits=False))
    wrap(undo, torch.cuda.Event, "wait", _noting_event(waits=True))


def watch_for_stall(undo: ExitStack, on_fault: Callable[[], None]) -> None:
    """Notes where the calling thread is, each time that its time without a call has doubled."""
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
