"""Tells et_record why this process may leave no recording, for its last line."""

import socket
from contextlib import suppress
from enum import IntEnum


class Progress(IntEnum):
    """How far the process came. et_record gives the reason of the one that came farthest."""

    IMPORTED = 1
    STEPPED = 2
    FAULT = 3


def give_reason(name: str, progress: Progress, reason: str) -> None:
    """It never waits, and nothing hears it on another host."""
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        message = f"{progress.value}{reason}".encode(errors="replace")
        link.sendto(message, socket.MSG_DONTWAIT, f"\0{name}")
