"""Prints, as JSON, what the build needs to know of this Python's PyTorch."""

import json
from pathlib import Path

import torch

# The headers that CUDA's own include, and that PyTorch's dependencies lack.
CUDA_12_HEADERS = ("nvidia-cuda-nvcc-cu12", "nvidia-cuda-cccl-cu12")
CUDA_HEADERS = ("nvidia-cuda-crt", "nvidia-cuda-cccl")


def nccl_version() -> int:
    try:
        major, minor, patch = torch.cuda.nccl.version()[:3]
    except (AttributeError, RuntimeError):
        return 0
    return int(major * 10000 + minor * 100 + patch)


def cuda_headers(root: Path) -> list[str]:
    """Requirements for pip. They have no lower bound, so that a new CUDA cannot fail the install."""
    if not torch.version.cuda or not (root.parent / "nvidia").is_dir():
        return []
    major, minor = map(int, torch.version.cuda.split(".")[:2])
    names = CUDA_12_HEADERS if major == 12 else CUDA_HEADERS if major > 12 else ()
    return [f"{name}<{major}.{minor + 1}" for name in names]


def describe() -> dict[str, object]:
    root = Path(torch.__file__).parent
    return {
        "root": str(root),
        "version": str(torch.__version__),
        "cuda": torch.version.cuda or "",
        "nccl": nccl_version(),
        "cuda_headers": cuda_headers(root),
    }


print(json.dumps(describe()))
