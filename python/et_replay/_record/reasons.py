"""Tells et_record why this process may leave no recording, for et_record's final message."""

import socket
from contextlib import suppress
from enum import IntEnum


class Progress(IntEnum):
    """How far the process got. et_record prints the reason from the process that got farthest."""

    IMPORTED = 1
    STEPPED = 2
    RECORDED = 3
    FAULT = 4


def give_reason(name: str, progress: Progress, reason: str) -> None:
    """Never blocks. The message is lost if et_record runs on another host."""
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        message = f"{progress.value}{reason}".encode(errors="replace")
        link.sendto(message, socket.MSG_DONTWAIT, f"\0{name}")
