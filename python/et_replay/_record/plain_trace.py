"""Falls back to PyTorch's ExecutionTraceObserver where the native recorder does not load."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

import torch

from .. import _internals
from .._programs import EXIT_MACHINE, Error
from .watching import Feature

_OWN_OBSERVER = "the job has an ExecutionTraceObserver of its own, and a process has only one"
_written: set[Path] = set()  # This process wrote these traces, so it may replace them.


class PlainTrace:
    """Raises Error if it cannot begin.

    It replaces only traces that this process wrote, because nothing marks a plain trace as ours.
    """

    def __init__(self, trace: Path, undo: ExitStack) -> None:
        self._trace = trace
        if trace in _written:
            trace.unlink(missing_ok=True)
        if os.path.lexists(trace):
            raise Error(f"{trace} is not replaced without the recorder; remove it first", 2)
        self._observer = torch.profiler.ExecutionTraceObserver()
        self._observer.register_callback(str(trace))
        if self._observer.is_registered and not trace.exists():
            _internals.disown(self._observer)
            raise Error(_OWN_OBSERVER, 2)
        if not self._observer.is_registered:
            _internals.remove_observer()
            raise Error(f"PyTorch cannot write {trace}", EXIT_MACHINE)
        registering = (torch.profiler.ExecutionTraceObserver, "register_callback")
        Feature("the job's own observer").watch(registering, self._give_way, undo)
        _written.add(trace)
        self._observer.start()

    def _give_way(self, *_: object, **__: object) -> None:
        """Drops this trace, so that the job can register its own observer."""
        if self._observer.is_registered:
            self._observer.unregister_callback()
            self._trace.unlink()

    def end(self) -> str:
        """Returns the error, if any. It checks the file, as PyTorch reports no failed write."""
        if not self._observer.is_registered:
            return _OWN_OBSERVER
        self._observer.unregister_callback()
        with suppress(OSError), self._trace.open("rb") as file:
            file.seek(-64, os.SEEK_END)
            if b"finish_ts" in file.read():
                return ""
        self._trace.unlink(missing_ok=True)
        return f"cannot write all of {self._trace}; is the disk full?"

    def leave_to_parent(self) -> None:
        """Silences a forked child, which shares the trace file and has a copy of its buffer."""
        _internals.show_operators(False)
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for link in Path("/proc/self/fd").iterdir():
            with suppress(OSError):
                if link.samefile(self._trace):
                    os.dup2(nowhere, int(link.name))
        os.close(nowhere)
