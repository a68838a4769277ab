"""Runs PARAM's replayer with no GPU. It makes these CUDA calls even with --cpu."""

import logging
import runpy
import time
from types import SimpleNamespace
from unittest.mock import patch

import torch


class HostEvent:
    def __init__(self, **_: object) -> None:
        self.seconds = 0.0

    def record(self) -> None:
        self.seconds = time.perf_counter()

    def elapsed_time(self, end: "HostEvent") -> float:
        return 1000 * (end.seconds - self.seconds)


def nothing(*_: object) -> int:
    return 0


logging.basicConfig(level=logging.INFO)
with (
    patch.object(torch._C, "_cuda_getCurrentRawStream", nothing, create=True),
    patch.multiple(
        torch.cuda,
        Event=HostEvent,
        get_device_properties=lambda _: SimpleNamespace(total_memory=1 << 40),
        **dict.fromkeys(("set_device", "synchronize", "empty_cache"), nothing),
        **dict.fromkeys(("memory_allocated", "memory_reserved"), nothing),
    ),
):
    runpy.run_module("et_replay.tools.et_replay", run_name="__main__")
