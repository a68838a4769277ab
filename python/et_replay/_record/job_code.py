"""What the recorder needs to know of the job's code, modules and groups."""

import atexit
import gc
import itertools
import os
import re
import sys
import sysconfig
import weakref
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from types import CodeType

import torch
from torch.distributed.device_mesh import DeviceMesh

from .. import _internals
from .._internals import children_of, uncompiled
from .._torch_fit import PACKAGE
from .gpu_clock import is_capturing

TORCH = f"{Path(torch.__file__).parent}/"
STANDARD_LIBRARY = sysconfig.get_path("stdlib")
INSTALLED = re.compile(r".*/(?:site|dist)-packages/")
GENERATED = re.compile(r"<frozen |<eval_with_key>|.*/torchinductor_")
WRAPPERS = re.compile(rf"^module(\.|$)|({'|'.join(_internals.WRAPPED_MODULES)})(\.|$)")


class Code(IntEnum):
    """Must match PythonFrames::Code in bindings/python_frames.h."""

    IGNORED = 0
    C10D = 1
    MODULE_CALL = 2
    ENGINE = 3
    LOADER = 4
    NOT_THE_JOBS = 5
    LIBRARY = 6
    LIBRARY_FORWARD = 7
    USER = 8


TORCH_CODE = {
    _internals.MODULE_CALL_FUNCTION: Code.MODULE_CALL,
    _internals.RUN_BACKWARD_FUNCTION: Code.ENGINE,
}
TORCH_FILES = {
    _internals.C10D_FILE: Code.C10D,
    _internals.LOADER_FILE: Code.LOADER,
    _internals.COMPILER_FILE: Code.NOT_THE_JOBS,
}
# An import's work depends on Python's caches, and a dry run works out shapes in Python.
NOT_THE_JOBS = ("<frozen importlib", f"{PACKAGE}/_dry_run/")


class Host:
    def __init__(self, anonymizes: bool) -> None:
        self._anonymizes = anonymizes
        self._folder = f"{os.getcwd()}/"
        cache = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
        self._ignored = (f"{PACKAGE}/", *([f"{os.path.abspath(cache)}/"] if cache else []))

    @uncompiled
    def classify(self, code: CodeType) -> tuple[int, str]:
        file = code.co_filename.encode(errors="replace").decode()
        if file.startswith(TORCH):
            by_name = TORCH_CODE.get(code.co_name, Code.IGNORED)
            return TORCH_FILES.get(file.removeprefix(TORCH), by_name), ""
        if file.startswith(NOT_THE_JOBS):
            return Code.NOT_THE_JOBS, ""
        installed = INSTALLED.match(file)
        is_standard = not installed and file.startswith(STANDARD_LIBRARY)
        # Dataclasses and named tuples get their methods from strings too.
        is_made = file == "<string>" and sys.argv[:1] != ["-c"]
        if is_standard or is_made or file.startswith(self._ignored) or GENERATED.match(file):
            return Code.IGNORED, ""
        if installed:
            kind = Code.LIBRARY_FORWARD if code.co_name == "forward" else Code.LIBRARY
            return kind, self.shorten(file)
        return Code.USER, self.shorten(file)

    def shorten(self, file: str) -> str:
        """Makes a file's name relative to its site-packages, or to the job's folder."""
        installed = INSTALLED.match(file)
        return file[installed.end() :] if installed else file.removeprefix(self._folder)

    @uncompiled
    def members_of(self, name: str) -> tuple[list[int], str]:
        group, ranks = _internals.find_group(name)
        return ranks, "" if self._anonymizes or group is None else group.group_desc

    @uncompiled
    def is_capturing_graph(self) -> bool:
        return is_capturing()


_frozen: list["weakref.ref[object]"] = []


@dataclass(frozen=True)
class LiveObjects:
    modules: list[torch.nn.Module]
    tensors: list[torch.Tensor]
    optimizers: list[torch.optim.Optimizer]
    meshes: list[DeviceMesh]

    @staticmethod
    def freeze() -> None:
        """Calls gc.freeze(), and keeps what that hides for `find`."""
        live = LiveObjects.find()
        _frozen[:] = list(map(weakref.ref, [*live.modules, *live.tensors, *live.optimizers]))
        gc.freeze()
        atexit.register(gc.unfreeze)  # Extensions complain of objects that outlive Python.

    @staticmethod
    def find() -> "LiveObjects":
        # Avoid isinstance, which would make a lazy proxy load its target.
        kinds = (torch.nn.Module, torch.Tensor, torch.optim.Optimizer, DeviceMesh)
        objects = itertools.chain((each() for each in _frozen), gc.get_objects())
        found = [each for each in objects if issubclass(type(each), kinds)]
        modules, tensors, optimizers, meshes = (
            [each for each in found if issubclass(type(each), kind)] for kind in kinds
        )
        return LiveObjects(
            modules, tensors, list(filter(_internals.is_initialized, optimizers)), meshes
        )


def names_of_world_axes(meshes: list[DeviceMesh]) -> list[str]:
    """A dimension that spans all ranks uses the default group, which does not get its name."""
    size = torch.distributed.get_world_size() if torch.distributed.is_initialized() else 0
    named = (each for each in meshes if getattr(each, "mesh_dim_names", None))
    dimensions = (
        each for mesh in named for each in zip(mesh.mesh_dim_names or (), mesh.shape, strict=True)
    )
    return sorted({str(name) for name, ranks in dimensions if ranks == size})


Model = list[tuple[str, torch.nn.Module]]  # A module that no other holds, and all those in it.


def find_models(modules: list[torch.nn.Module]) -> list[Model]:
    """The smallest comes first."""
    modules = [module for module in modules if children_of(module) is not None]
    inner = {id(child) for module in modules for child in children_of(module) or ()}
    named = torch.nn.Module.named_modules
    return sorted((list(named(each)) for each in modules if id(each) not in inner), key=len)


def name_modules(modules: list[torch.nn.Module], anonymizes: bool) -> dict[int, tuple[str, str]]:
    """Maps each module's id to its path in the largest model that holds it, and its class name."""
    names: dict[int, tuple[str, str]] = {}
    for model in find_models(modules):
        for path, module in model:
            names[id(module)] = (WRAPPERS.sub("", path).rstrip("."), type(module).__name__)
    if not anonymizes:
        return names
    numbers = {
        path: number for number, path in enumerate(sorted({path for path, _ in names.values()}))
    }
    return {key: (f"module_{numbers[path]}", "") for key, (path, _) in names.items()}
