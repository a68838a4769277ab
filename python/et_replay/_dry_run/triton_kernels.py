"""Triton for a dry run. A kernel is neither compiled nor run, so what it writes is unknown."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import driver
from triton.runtime.jit import JITFunction

from .. import _internals, _recorder

# What libraries read of a compiled kernel, to size their grids.
_COMPILED = SimpleNamespace(n_regs=32, n_spills=0, asm={}, metadata=SimpleNamespace(shared=0))


class _Driver:
    def __init__(self) -> None:
        self.utils = self

    def get_current_target(self) -> Any:
        major, minor = torch.cuda.get_device_capability()
        return GPUTarget("cuda", 10 * major + minor, 32)

    def get_current_device(self) -> int:
        return torch.cuda.current_device()

    def get_current_stream(self, _device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cuda", torch.cuda.current_device())

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return torch.cuda.get_device_capability(device)

    def get_device_properties(self, device: int) -> dict[str, int]:
        gpu: Any = torch.cuda.get_device_properties(device)
        return {
            "max_shared_mem": gpu.shared_memory_per_block_optin,
            "max_num_regs": gpu.regs_per_multiprocessor,
            "multiprocessor_count": gpu.multi_processor_count,
            "warpSize": gpu.warp_size,
        }

    def get_benchmarker(self) -> Any:
        """Every configuration takes the same time, so autotuning chooses the first."""
        return lambda _, quantiles=None, **__: [1.0] * len(quantiles) if quantiles else 1.0


def forget_values(arguments: Iterable[Any]) -> None:
    """Any tensor of a kernel may be one that it writes. A descriptor has its tensor as `base`."""
    values = (getattr(each, "base", each) for each in arguments)
    tensors = [each for each in values if isinstance(each, torch.Tensor)]
    _recorder.forget_values_of(_internals.addresses_of(tensors))


def install() -> None:
    def run(_kernel: object, /, *arguments: Any, grid: Any, warmup: bool, **named: Any) -> Any:
        if not warmup:
            forget_values([*arguments, *named.values()])
        return _COMPILED

    driver.set_active(_Driver())
    JITFunction.run = _internals.uncompiled(run)
