"""scikit-build-core, told of the PyTorch that pip's build isolation hides from it."""

import json
import os
import subprocess
import sys
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

Settings = dict[str, Any] | None
DESCRIBE_TORCH = Path(__file__).parents[2] / "cmake" / "describe_torch.py"
HAS_TORCH = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"
# The headers that CUDA's own include, and that PyTorch's dependencies lack.
CUDA_HEADERS = {
    "12": ["nvidia-cuda-nvcc-cu12", "nvidia-cuda-cccl-cu12"],
    "13": ["nvidia-cuda-crt", "nvidia-cuda-cccl"],
}


@cache
def find_python() -> str | None:
    """The Python that has the user's PyTorch. pip builds with it; uv builds with another."""
    if named := os.environ.get("ET_PYTHON"):
        return named
    active = os.environ.get("VIRTUAL_ENV")
    for python in [sys.executable, *([f"{active}/bin/python"] if active else [])]:
        # -E, since pip hides the installed packages through PYTHONPATH and PYTHONNOUSERSITE.
        if subprocess.run([python, "-E", "-c", HAS_TORCH], check=False).returncode == 0:
            return python
    return None


@cache
def describe_torch() -> dict[str, Any] | None:
    python = find_python()
    if python is None:
        return None
    command = [python, "-E", "-W", "ignore", str(DESCRIBE_TORCH)]
    ended = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if ended.returncode != 0:
        sys.exit(f"et_replay: {python} has no usable PyTorch")
    return dict(json.loads(ended.stdout.splitlines()[-1]))


def cuda_headers() -> list[str]:
    facts = describe_torch()
    if facts is None or not facts["cuda"] or not Path(facts["root"], "../nvidia").is_dir():
        return []
    major, minor = facts["cuda"].split(".")[:2]
    return [f"{name}=={major}.{minor}.*" for name in CUDA_HEADERS.get(major, CUDA_HEADERS["13"])]


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    return [*build.get_requires_for_build_wheel(config_settings), *cuda_headers()]


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    settings: dict[str, Any] = {}
    if facts := describe_torch():
        os.environ["ET_TORCH_FACTS"] = json.dumps(facts)
        for requirement in cuda_headers():
            for package in distributions(name=requirement.partition("==")[0]):
                os.environ["ET_BUILD_SITE"] = str(package.locate_file(""))
        series = "".join(facts["version"].split(".")[:2])
        settings["cmake.define.ET_PYTHON"] = find_python()
        settings["wheel.build-tag"] = series + (
            f"cu{facts['cuda'].split('.')[0]}" if facts["cuda"] else "cpu"
        )
    else:
        print("et_replay: there is no PyTorch, so only the static level is built", file=sys.stderr)
        settings["cmake.define.ET_WITH_LIBTORCH"] = "OFF"
    settings.update(config_settings or {})
    return str(build.build_wheel(wheel_directory, settings, metadata_directory))
