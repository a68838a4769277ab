"""Inductor for a dry run. Its graphs are made and noted as ever, but run as their operators.

Generated kernels would compute on every element, and on a GPU need a driver. Importing this module
replaces them.
"""

from collections.abc import Sequence
from typing import Any

import torch

from .._internals import replace_code_generation


def _interpret(graph: torch.fx.GraphModule, inputs: Sequence[Any]) -> Any:
    with torch.no_grad():
        return torch.fx.Interpreter(graph).boxed_run(inputs)  # type: ignore[arg-type]


UnfusedGraph = replace_code_generation(_interpret)
