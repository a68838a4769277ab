"""Makes running programs take turns, so that they meet the same machine."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from compare import Command


class Sliced:
    """A command and its children, which stand still outside `run_for`."""

    def __init__(self, command: Command, variables: Mapping[str, str], log: Path) -> None:
        self._log = log
        with log.open("w") as file:
            self._process = subprocess.Popen(
                command, stdout=file, stderr=file, env={**os.environ, **variables}, process_group=0
            )
        self._send(signal.SIGSTOP)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._send(signal.SIGKILL)
        self._process.wait()

    def _send(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def run_for(self, seconds: float) -> bool:
        """Whether it is still running. One that fails measures nothing, so it raises."""
        self._send(signal.SIGCONT)
        time.sleep(seconds)
        self._send(signal.SIGSTOP)
        if status := self._process.poll():
            raise RuntimeError(f"{self._process.args!r} exited with {status}:\n{self.output}")
        return status is None
