"""Process groups for a dry run. They report the backend that the job asked for, but use none."""

import inspect
import os
from collections.abc import Iterator
from datetime import timedelta
from types import SimpleNamespace
from typing import Any

import torch.distributed as dist
from torch.distributed import HashStore, Store  # type: ignore[attr-defined]

from .. import _internals, _recorder
from .._record.observer import DryRun
from . import gpus
from .rank import fail

c10d: Any = dist.distributed_c10d
# The dry run intercepts every c10d call, so these backends only declare the supported devices.
BACKENDS = {"dry_run": ["cpu", "cuda"], "dry_run_on_gpus": ["cuda"]}


class ProcessGroupNCCL:
    """Lets a script set NCCL options in a PyTorch that was built without NCCL."""

    class Options(SimpleNamespace):
        def __init__(self, is_high_priority_stream: bool = False) -> None:
            self.is_high_priority_stream = is_high_priority_stream
            self.config = SimpleNamespace()


def own_rank() -> int:
    return int(os.environ["PYTHON_ET_DRY_RANK"])


def require_own_rank(rank: int, world_size: int, options: DryRun) -> None:
    own = own_rank()
    if rank not in (-1, own) or world_size not in (-1, options.world_size):
        fail(
            f"rank {own} of {options.world_size} calls itself rank {rank} of {world_size}. Give the "
            "command of one rank, with no launcher, and let it read RANK and WORLD_SIZE",
            2,
        )


_uses_nccl = False


def place_of(gpu: int) -> str:
    """Names a GPU so that two ranks give it one name. Empty unless NCCL forbids them to share it."""
    if not _uses_nccl:
        return ""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    number = visible[gpu] if gpu < len(visible) and visible[gpu] else gpu
    return f"GPU {number} of host {os.environ.get('GROUP_RANK')}"


def _make_shell(_store: object, rank: int, size: int, _timeout: object) -> Any:
    return _internals.new_fake_backend(rank, size)


def _standing_in(make: Any) -> Any:
    def make_group(*arguments: Any, **named: Any) -> Any:
        global _uses_nccl
        own_rank()  # A fork server becomes a rank here at the latest.
        given = inspect.signature(make).bind(*arguments, **named).arguments
        backend = given["backend"]
        if backend == "gloo" and not dist.is_initialized():
            gpus.hide_if_unused()
        by_device = c10d.BackendConfig(backend).get_device_backend_map()
        _uses_nccl = _uses_nccl or by_device.get("cuda") == "nccl"
        own = dist.Backend("dry_run" if "cpu" in by_device else "dry_run_on_gpus")
        group, store = make(**given | {"backend": own, "backend_options": None, "device_id": None})
        if store is not None:
            _internals.rename_backend(group, backend, store)
            if by_device.get("cuda") == "nccl":
                _recorder.use_nccl_checks(group.group_name, _internals.NCCL_CHECKS_ALL_LAYOUTS)
        return group, store

    return make_group


def install(options: DryRun) -> None:
    def rendezvous(
        _url: str, rank: int = -1, world_size: int = -1, **_: object
    ) -> Iterator[tuple[Store, int, int]]:
        require_own_rank(rank, world_size, options)
        yield HashStore(), own_rank(), options.world_size

    # No other rank can set a key in the store, so a wait for one must time out quickly.
    set_default = getattr(*_internals.default_group_setter())

    def set_default_and_hurry(group: Any) -> None:
        set_default(group)
        if group is not None:
            _internals.default_store().set_timeout(timedelta(seconds=5))

    setattr(*_internals.default_group_setter(), set_default_and_hurry)
    for name, devices in BACKENDS.items():
        defaults = dict(dist.Backend.default_device_backend_map)
        dist.Backend.register_backend(name, _make_shell, devices=devices)
        dist.Backend.default_device_backend_map.update(defaults)
    _internals.meet_no_other_rank(rendezvous)
    setattr(*_internals.group_maker(), _standing_in(getattr(*_internals.group_maker())))
    if not dist.is_nccl_available():
        _internals.claim_nccl()
        c10d.default_pg_nccl_timeout = timedelta(minutes=10)
        for module in (dist, c10d):
            vars(module)["ProcessGroupNCCL"] = ProcessGroupNCCL
