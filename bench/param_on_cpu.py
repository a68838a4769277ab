"""Runs PARAM's replayer with no GPU. It makes these CUDA calls even with --cpu."""

import logging
import runpy
import time
from types import SimpleNamespace

import torch


class HostEvent:
    def __init__(self, **_: object) -> None:
        self.seconds = 0.0

    def record(self) -> None:
        self.seconds = time.perf_counter()

    def elapsed_time(self, end: "HostEvent") -> float:
        return 1000 * (end.seconds - self.seconds)


STUBBED = ("set_device", "synchronize", "empty_cache", "memory_allocated", "memory_reserved")
logging.basicConfig(level=logging.INFO)
vars(torch._C)["_cuda_getCurrentRawStream"] = lambda _: 0
vars(torch.cuda).update(
    {name: lambda *_: 0 for name in STUBBED},
    Event=HostEvent,
    get_device_properties=lambda _: SimpleNamespace(total_memory=1 << 40),
)
runpy.run_module("et_replay.tools.et_replay", run_name="__main__")
