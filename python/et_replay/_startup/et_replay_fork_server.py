"""Lets the ranks of a dry run share the start of their script, which is mostly imports.

The process runs the script until it first does something that could differ between ranks. It stays
there as a server, and each rank is a fork that goes on from that point.
"""

import ctypes
import json
import os
import signal
import sys
import sysconfig
import time
import warnings
from collections.abc import Callable
from types import FrameType
from typing import Any

_RANK_VARIABLES = {"RANK", "LOCAL_RANK", "GROUP_RANK", "PYTHON_ET_DRY_RANK", "PYTHON_ET_DRY_TRACES"}
# Audit events. A fork keeps no other thread, so those end the sharing even in a library's import.
_THREAD_EVENTS = {"_thread.start_new_thread", "_thread.start_joinable_thread"}
_EVENTS = _THREAD_EVENTS | {
    *("open", "mmap.__new__", "socket.__new__", "sqlite3.connect", "subprocess.Popen"),
    *("os.exec", "os.fork", "os.posix_spawn", "os.system", "os.listdir", "os.scandir"),
    *("os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink"),
}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_PR_SET_PDEATHSIG = 1
_APPENDING = os.O_WRONLY | os.O_CREAT | os.O_APPEND

_stem = os.environ.pop("PYTHON_ET_DRY_SERVER", "")  # Empty once the process is a rank.
_pid = os.getpid()
_plain_methods = {
    name: getattr(type(os.environ), name) for name in ("__getitem__", "__setitem__", "__delitem__")
}
_before_forks: list[Callable[[], None]] = []
_in_rank: list[Callable[[], None]] = []


def when_rank(prepare: Callable[[], None], begin: Callable[[], None]) -> None:
    """Calls `prepare` once for all ranks, and `begin` in each. In a rank, calls both now."""
    if _stem:
        _before_forks.append(prepare)
        _in_rank.append(begin)
    else:
        prepare()
        begin()


def _is_in_import(frame: FrameType | None) -> bool:
    """Whether Python is starting or finding a module, or a library is being imported."""
    if frame is None or frame.f_code.co_filename.startswith(("<frozen importlib", "<frozen zip")):
        return True
    while frame is not None:
        file, name = frame.f_code.co_filename, frame.f_globals.get("__name__")
        is_library = "-packages/" in file or file.startswith(_STANDARD_LIBRARY)
        if frame.f_code.co_name == "<module>" and is_library and name != "__main__":
            return True
        if name == "sitecustomize":
            return True
        frame = frame.f_back
    return False


def become_rank_unless_importing() -> bool:
    """Returns whether the process is a rank."""
    if _stem and not _is_in_import(sys._getframe()):
        become_rank()
    return not _stem


def become_rank() -> None:
    """In a server, this returns only in its forks."""
    global _stem
    stem, _stem = _stem, ""
    if not stem or os.getpid() != _pid:
        return
    for name, method in _plain_methods.items():
        setattr(type(os.environ), name, method)
    for prepare in _before_forks:
        prepare()
    request = _serve(stem)
    os.setsid()  # A signal to its process group then reaches no other rank.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    output = os.open(os.path.join(os.path.dirname(stem), request["output"]), _APPENDING, 0o600)
    for number in (1, 2):
        if os.path.sameopenfile(number, _first_output):  # Unless the script has redirected it.
            os.dup2(output, number)
    os.close(output)
    os.close(_first_output)
    os.environ.update(request["variables"])
    for begin in _in_rank:
        begin()


def _serve(stem: str) -> dict[str, Any]:
    """Forks for each line of the requests, until it is killed. Returns a fork's request."""
    random = sys.modules.get("random")
    state = random and random.getstate()
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    children: list[int] = []
    line = b""
    with open(f"{stem}.requests", "rb") as requests, open(f"{stem}.replies", "ab", 0) as replies:
        while True:
            for child in list(children):
                if (ended := os.waitpid(child, os.WNOHANG))[0] == child:
                    children.remove(child)
                    status = os.waitstatus_to_exitcode(ended[1])
                    replies.write(
                        b"ended %d %d\n" % (child, 128 - status if status < 0 else status)
                    )
            line += requests.readline()
            if not line.endswith(b"\n"):
                time.sleep(0.005)
                continue
            request: dict[str, Any] = json.loads(line)
            line = b""
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Of the threads in libraries' pools.
                child = os.fork()
            if child == 0:
                if random is not None:
                    random.setstate(
                        state
                    )  # A fork reseeds it, though the script may have seeded it.
                return request
            children.append(child)
            replies.write(b"started %d %d\n" % (request["rank"], child))


def _audit(event: str, _arguments: object) -> None:
    if not _stem or event not in _EVENTS:
        return
    if event in _THREAD_EVENTS or not _is_in_import(sys._getframe().f_back):
        become_rank()


def _watching(method: Callable[..., Any]) -> Callable[..., Any]:
    def watched(variables: object, name: Any, *rest: object) -> Any:
        if isinstance(name, str | bytes) and os.fsdecode(name) in _RANK_VARIABLES:
            become_rank()
        return method(variables, name, *rest)

    return watched


if _stem:
    _first_output = os.dup(1)
    for _name, _method in _plain_methods.items():
        setattr(type(os.environ), _name, _watching(_method))
    sys.addaudithook(_audit)
