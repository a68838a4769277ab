"""Prints, as JSON, what the build needs to know of this Python's PyTorch."""

import json
import sys
from pathlib import Path

import torch


def describe() -> dict[str, str | int]:
    facts: dict[str, str | int] = {
        "root": str(Path(torch.__file__).parent),
        "version": torch.__version__.split("+")[0].split("a")[0],
        "full_version": str(torch.__version__),
        "cuda": torch.version.cuda or "",
        "nccl": 0,
    }
    if torch.version.cuda:
        if not torch.distributed.is_nccl_available():
            sys.exit("this PyTorch has CUDA but was built without NCCL")
        major, minor, patch = torch.cuda.nccl.version()[:3]
        facts["nccl"] = major * 10000 + minor * 100 + patch
    return facts


print(json.dumps(describe()))
