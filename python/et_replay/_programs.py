"""Starts the native programs, for the console scripts and for the API."""

import os
import signal
import subprocess
import sys
from collections.abc import Container, Sequence
from functools import partial
from typing import NamedTuple, NoReturn

from ._torch_fit import PACKAGE, build_notes, find_fit

EXIT_MACHINE = 4


class Error(Exception):
    """A program gave no result. `status` is its exit status: 2 for bad usage, 4 for the machine."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class Ending(NamedTuple):
    status: int
    output: str
    report: str  # Standard output, then standard error.


def prepare(program: str) -> tuple[str, dict[str, str]]:
    """The path of the program, and the environment to run it in."""
    if program == "et_record":  # The job inherits this environment, so it must stay unchanged.
        return str(PACKAGE / "bin" / program), dict(os.environ)
    environment = {**os.environ, "ET_REPLAY_PYTHON": sys.executable}
    fit = find_fit()
    fault = fit.fault or ("" if (PACKAGE / "bin" / "et_replay").exists() else build_notes())
    if fault and program in ("et_replay", "comm_replay"):
        raise Error(f"{program}: {fault}", EXIT_MACHINE)
    environment["ET_REPLAY_UNAVAILABLE"] = fault and f"{fault} --level static works without it."
    if fit.library_folders:
        folders = [*map(str, fit.library_folders), environment.get("LD_LIBRARY_PATH", "")]
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
    return str(PACKAGE / "bin" / program), environment


def run(program: str, arguments: Sequence[str], statuses: Container[int]) -> Ending:
    """Raises Error unless the program exits with one of `statuses`."""
    file, environment = prepare(program)
    with subprocess.Popen(
        [file, *arguments],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            output, messages = process.communicate()
        except BaseException:
            process.terminate()  # Not kill(), so that the program removes its temporary files.
            process.wait()
            raise
    if process.returncode < 0:
        raise Error(f"{program} was ended by signal {-process.returncode}", EXIT_MACHINE)
    ending = Ending(process.returncode, output, (output + messages).strip())
    if ending.status not in statuses:
        raise Error(ending.report if ending.status == 1 else messages.strip(), ending.status)
    return ending


def restore_signals() -> None:
    """Resets SIGPIPE and SIGINT. Python changes both, and native code expects the defaults."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def become(program: str) -> NoReturn:
    try:
        file, environment = prepare(program)
    except Error as error:
        print(error, file=sys.stderr)
        sys.exit(error.status)
    restore_signals()
    os.execve(file, [file, *sys.argv[1:]], environment)


# The console scripts.
et_conformance = partial(become, "et_conformance")
et_record = partial(become, "et_record")
et_replay = partial(become, "et_replay")
et_trace = partial(become, "et_trace")
comm_replay = partial(become, "comm_replay")
validate_trace = partial(become, "validate_trace")
