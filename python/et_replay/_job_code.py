"""What the recorder needs to know of the job's code, modules and groups."""

import gc
import os
import re
import sysconfig
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from types import CodeType
from typing import Any, TypeVar

import torch

from ._torch_fit import PACKAGE

F = TypeVar("F", bound=Callable[..., Any])
TORCH = f"{Path(torch.__file__).parent}/"
STANDARD_LIBRARY = sysconfig.get_path("stdlib")
INSTALLED = re.compile(r".*/(?:site|dist)-packages/")
GENERATED = re.compile(r"<frozen |<eval_with_key>|.*/torchinductor_")
WRAPPERS = re.compile(
    r"^module(\.|$)|(_fsdp_wrapped_module|_checkpoint_wrapped_module|_orig_mod)(\.|$)"
)


def uncompiled(function: F, *, recursively: bool = True) -> F:
    """Keeps torch.compile from taking the function for the job's, without importing it."""
    frames: Any = torch._C._dynamo.eval_frame
    inner = frames._FrameAction.SKIP if recursively else frames._FrameAction.DEFAULT
    frames.set_code_exec_strategy(
        function.__code__, frames._FrameExecStrategy(frames._FrameAction.SKIP, inner)
    )
    return function


class Code(IntEnum):
    """As PythonFrames::Code."""

    IGNORED = 0
    C10D = 1
    MODULE_CALL = 2
    ENGINE = 3
    TRANSFORM = 4
    LIBRARY = 5
    LIBRARY_FORWARD = 6
    USER = 7


TORCH_CODE = {"_call_impl": Code.MODULE_CALL, "_engine_run_backward": Code.ENGINE}
TORCH_FILES = {
    "distributed/distributed_c10d.py": Code.C10D,
    "_functorch/autograd_function.py": Code.TRANSFORM,
    "_functorch/eager_transforms.py": Code.TRANSFORM,
    "_functorch/vmap.py": Code.TRANSFORM,
}


class Host:
    def __init__(self, anonymizes: bool) -> None:
        self._anonymizes = anonymizes
        self._folder = f"{os.getcwd()}/"

    @uncompiled
    def classify(self, code: CodeType) -> tuple[int, str]:
        file = code.co_filename.encode(errors="replace").decode()
        if file.startswith(TORCH):
            by_name = TORCH_CODE.get(code.co_name, Code.IGNORED)
            return TORCH_FILES.get(file.removeprefix(TORCH), by_name), ""
        installed = INSTALLED.match(file)
        is_standard = not installed and file.startswith(STANDARD_LIBRARY)
        if is_standard or file.startswith(f"{PACKAGE}/") or GENERATED.match(file):
            return Code.IGNORED, ""
        if installed:
            kind = Code.LIBRARY_FORWARD if code.co_name == "forward" else Code.LIBRARY
            return kind, file[installed.end() :]
        return Code.USER, file.removeprefix(self._folder)

    @uncompiled
    def members_of(self, name: str) -> tuple[list[int], str]:
        world = torch.distributed.distributed_c10d._world
        for group, own_name in list(world.pg_names.items()):
            if own_name == name and (positions := world.pg_group_ranks.get(group)):
                ranks = sorted(positions, key=positions.__getitem__)
                return [int(rank) for rank in ranks], "" if self._anonymizes else group.group_desc
        return [], ""

    @uncompiled
    def is_capturing_graph(self) -> bool:
        return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def find_live() -> tuple[list[torch.nn.Module], list[torch.Tensor]]:
    # Not isinstance, which would wake lazy proxies.
    kinds = (torch.nn.Module, torch.Tensor)
    found = [each for each in gc.get_objects() if issubclass(type(each), kinds)]
    return (
        [each for each in found if issubclass(type(each), torch.nn.Module)],
        [each for each in found if issubclass(type(each), torch.Tensor)],
    )


def name_modules(modules: list[torch.nn.Module], anonymizes: bool) -> dict[int, tuple[str, str]]:
    """By id, each module's path in the largest model that holds it, and its class."""
    modules = [module for module in modules if "_modules" in vars(module)]
    inner = {id(child) for module in modules for child in module._modules.values()}
    named = torch.nn.Module.named_modules
    models = [list(named(module)) for module in modules if id(module) not in inner]
    names: dict[int, tuple[str, str]] = {}
    for model in sorted(models, key=len):
        for path, module in model:
            names[id(module)] = (WRAPPERS.sub("", path).rstrip("."), type(module).__name__)
    if not anonymizes:
        return names
    numbers = {
        path: number for number, path in enumerate(sorted({path for path, _ in names.values()}))
    }
    return {key: (f"module_{numbers[path]}", "") for key, (path, _) in names.items()}
