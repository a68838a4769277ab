"""Inductor for a dry run. Graphs are captured and noted as usual, but run operator by operator.

Generated kernels would compute every element, and on a GPU they need the driver. Importing this
module turns code generation off.
"""

from collections.abc import Sequence
from typing import Any

import torch

from .._internals import replace_code_generation


def _interpret(graph: torch.fx.GraphModule, inputs: Sequence[Any]) -> Any:
    with torch.no_grad():
        return torch.fx.Interpreter(graph).boxed_run(inputs)  # type: ignore[arg-type]


UnfusedGraph = replace_code_generation(_interpret)
