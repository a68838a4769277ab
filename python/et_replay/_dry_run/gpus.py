"""torch.cuda for a dry run, on top of the emulated GPUs. It never calls the driver."""

import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import torch
from torch.nn import attention

from .. import _internals, _recorder
from . import graphs

if TYPE_CHECKING:
    from typing_extensions import Self  # typing has it only from Python 3.11.

cuda: Any = torch.cuda


def _properties_of(gpu: dict[str, Any]) -> SimpleNamespace:
    """What `gpu` lacks is as on an A100, or from compute capability 9 on as on an H100."""
    is_new = gpu["major"] >= 9
    return SimpleNamespace(
        **gpu,
        max_threads_per_multi_processor=2048,
        max_threads_per_block=1024,
        regs_per_multiprocessor=65536,
        warp_size=32,
        clock_rate=1_980_000 if is_new else 1_410_000,
        L2_cache_size=(50 if is_new else 40) << 20,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=(227 if is_new else 163) << 10,
        shared_memory_per_multiprocessor=(228 if is_new else 164) << 10,
        pci_bus_id=0,
        pci_device_id=0,
        pci_domain_id=0,
        is_integrated=0,
        is_multi_gpu_board=0,
        gcnArchName=gpu["name"],
        xcc_count=None,
        uuid="dry-run",
    )


class Event(torch.Event):
    def __new__(cls, enable_timing: bool = False, *_: object, **__: object) -> "Self":
        return super().__new__(cls, "cuda", enable_timing=enable_timing)

    def __init__(self, *_: object, **__: object) -> None:
        pass

    # The recorder wraps these methods and Stream.synchronize, to note their calls.
    def record(self, stream: torch.Stream | None = None) -> None:
        super().record(stream or cuda.current_stream())

    def wait(self, stream: torch.Stream | None = None) -> None:
        pass

    def synchronize(self) -> None:
        pass


class Stream(torch.Stream):
    def __new__(cls, device: Any = None, priority: int = 0, **named: Any) -> "Self":
        own_device = _internals.start_cuda(device)
        return super().__new__(cls, **(named or {"device": own_device}))

    def __init__(self, *_: object, **__: object) -> None:
        pass

    priority = 0
    priority_range = staticmethod(lambda: (0, -5))
    cuda_stream = property(lambda self: self.stream_id)
    wait_event = cuda.Stream.wait_event
    wait_stream = cuda.Stream.wait_stream
    record_event = cuda.Stream.record_event

    def synchronize(self) -> None:
        pass


_shown = 0
_fraction = 1.0


def _set_fraction(fraction: float, device: Any = None) -> None:
    global _fraction
    _fraction = float(fraction)


def _show(count: int) -> None:
    global _shown
    _shown = count
    _recorder.show_gpus(count > 0)


def hide_if_unused() -> None:
    """Hides the GPUs unless CUDA is in use. A job that asks only for Gloo may really have none."""
    if not _internals.has_cuda_started():
        _show(0)


def _resize(storage: Any, size: int) -> Any:
    _recorder.resize_storage(_internals.address_of(storage), size)
    return storage


def _new_storage(kind: type, *arguments: Any, **named: Any) -> Any:
    """Replaces UntypedStorage.__new__, which would call the real CUDA allocator."""
    if torch.device(named.get("device") or "cpu").type != "cuda":
        return _internals.new_storage(kind, *arguments, **named)
    size = arguments[0] if arguments else 0
    return torch.empty(size, dtype=torch.uint8, device=named["device"]).untyped_storage()


def _choose_attention_as_on(major: int) -> None:
    """No attention kernel runs, so FlashAttention 3 and 4 need not be installed to be activated."""
    for name in attention.list_flash_attention_impls():
        attention.register_flash_attention_impl(name, register_fn=lambda *_: None)
    if major in (9, 10):
        _internals.prefer_cudnn_attention()


def install(gpu: dict[str, Any]) -> None:
    count = int(os.environ["LOCAL_WORLD_SIZE"])
    capacity, major = gpu["total_memory"], gpu["major"]
    _recorder.stand_in_for_gpus(count, major, _internals.ATTENTION_IS_GENERAL)
    workspace = 32 << 20 if major >= 9 else (8 << 20) + (128 << 10)
    _recorder.set_gpu_capacity(
        capacity, workspace, _internals.CUBLAS_KEEPS_WORKSPACE, _internals.ALLOCATOR_GOES_BY_ADDRESS
    )
    _show(0 if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") else count)

    def memory_info(device: Any = None) -> tuple[int, int]:
        return max(capacity - cuda.memory_reserved(device), 0), capacity

    def on_each_gpu(action: Callable[[int], None]) -> None:
        for index in range(count):
            action(index)

    public = {
        "device_count": lambda: _shown,
        "default_generators": tuple(torch.Generator(f"cuda:{index}") for index in range(count)),
        "mem_get_info": memory_info,
        "get_per_process_memory_fraction": lambda *_, **__: _fraction,
        "set_per_process_memory_fraction": _set_fraction,
        "Stream": Stream,
        "Event": Event,
        "CUDAGraph": graphs.CUDAGraph,
        "graph": graphs.graph,
        "graph_pool_handle": graphs.graph_pool_handle,
    }
    allocator = _internals.Allocator(
        stats=_recorder.memory_stats,
        empty_cache=lambda: on_each_gpu(_recorder.empty_cache),
        reset_peaks=_recorder.reset_peaks,
        reset_totals=_recorder.reset_totals,
    )
    _internals.stand_in_for_cuda(
        lambda: _show(count), _properties_of(gpu), allocator, graphs.is_capturing, public
    )
    _choose_attention_as_on(major)
    cuda.profiler.start = cuda.profiler.stop = lambda: None
    torch.backends.mha.set_fastpath_enabled(False)  # It makes nested tensors.
    storages: Any = torch.UntypedStorage
    storages.resize_ = _resize
    storages.__new__ = staticmethod(_new_storage)
