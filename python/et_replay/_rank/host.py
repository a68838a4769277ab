"""Runs a rank that needs Python. The native program replaces its own process with this one."""

import importlib
import json
import os
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, NoReturn

# Import this before torch, which would load the system's libstdc++. Ours may need a newer one.
from .. import _reader  # noqa: F401

# isort: split
import torch
import torch.distributed as dist
from torch.distributed import PrefixStore, Store, TCPStore  # type: ignore[attr-defined]

from .._programs import restore_signals
from .functions import FunctionCalls


class Host:
    """The methods that the C++ engine calls, through bindings/engine.cc."""

    def __init__(self) -> None:
        self._failures: list[str] = []
        self._timeout = timedelta()
        self._functions = FunctionCalls()
        self._prepared: list[Callable[[list[torch.Tensor]], list[torch.Tensor]]] = []
        # The engine calls back through this operator. The dispatcher takes the GIL and converts the
        # tensors, so the engine need not link Python.
        self._library = torch.library.Library("et_replay", "FRAGMENT")
        self._library.define("call(int number, Tensor[] inputs) -> Tensor[]")
        self._library.impl("call", self._call, "CompositeExplicitAutograd")

    def _call(self, number: int, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        return self._prepared[number](inputs)

    def prepare(self, kind: str, text: bytes) -> int:
        call = json.loads(text)
        if kind == "graph":
            from .inductor import compile_graph

            self._prepared.append(compile_graph(call))
        elif kind == "triton":
            from .triton_kernels import prepare_kernel

            self._prepared.append(prepare_kernel(call))
        else:
            self._prepared.append(self._functions.prepare(call))
        return len(self._prepared) - 1

    def import_module(self, name: str) -> None:
        if name.endswith(".py") and Path(name).is_file():
            sys.path.insert(0, str(Path(name).absolute().parent))
            name = Path(name).stem
        sys.argv[:] = [name]  # A module that parses flags must not see ours.
        try:
            importlib.import_module(name)
        except BaseException as error:
            self._failures.append(f"{name} is not imported ({self.describe(error)})")
            raise
        finally:
            sys.stdout.flush()

    def describe(self, error: BaseException) -> str:
        message = " ".join(f"{type(error).__name__}: {error}".split())
        return message.encode(errors="replace").decode()[:1000]

    def open_store(self, host: str, port: int, prefix: str, timeout_ms: int) -> Store:
        self._timeout = timedelta(milliseconds=timeout_ms)
        store = TCPStore(host, port, timeout=self._timeout)
        return PrefixStore(prefix + "python", store)

    def create_groups(
        self, backend: str, store: Store, rank: int, world_size: int, groups: list[list[int]]
    ) -> list[str]:
        if not dist.is_backend_available(backend):
            raise ValueError("; ".join([f"there is no c10d backend {backend}", *self._failures]))
        timeout = self._timeout
        dist.init_process_group(
            backend, store=store, rank=rank, world_size=world_size, timeout=timeout
        )
        names = []
        for ranks in groups:
            order: dict[str, Any] = {} if ranks == sorted(ranks) else {"sort_ranks": False}
            group = dist.new_group(ranks, timeout=timeout, **order)
            names.append(group.group_name if rank in ranks else "")
        return names


def main() -> NoReturn:
    from .. import _engine  # After torch, which loads the libraries that the engine needs.

    restore_signals()
    name, *arguments = sys.argv[1:]
    os._exit(_engine.run(name, [os.fsencode(word) for word in arguments], Host()))
