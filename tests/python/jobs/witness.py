"""A log of collectives that owes nothing to the recorder.

witness.py SCRIPT ARGUMENT... runs a script and logs those of its third step to calls.RANK.
"""

import json
import runpy
import sys

import torch
import torch.distributed as dist
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.tensor import DTensor
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils._python_dispatch import TorchDispatchMode


class Witness(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, arguments=(), named=None):
        if any(issubclass(kind, (DTensor, AsyncCollectiveTensor)) for kind in types):
            return NotImplemented
        given = dict(zip((argument.name for argument in op._schema.arguments), arguments))
        if "process_group" in given:
            group = dist.ProcessGroup.unbox(given["process_group"])
            self.log(group, given.get("dst", given.get("src")), given.get("reduce_op"))
        elif "group_name" in given:
            group = given["group_name"]
            if isinstance(group, str):
                group = dist.distributed_c10d._resolve_process_group(group)
            self.log(group, None, given.get("reduce_op"))
        return op(*arguments, **(named or {}))

    def log(self, group, peer, reduction):
        ranks = dist.get_process_group_ranks(group)
        if isinstance(reduction, torch.ScriptObject):
            reduction = ["sum", "avg", "product", "min", "max"][reduction.op()]
        self.calls.append([ranks, None if peer is None else ranks[peer], reduction])

    def save(self):
        with open(f"calls.{dist.get_rank()}", "w") as log:
            json.dump(self.calls, log)


def main():
    steps = []

    def end_step(*_):
        steps.append(None)
        if len(steps) == 3:
            witness.save()
        witness.calls.clear()

    register_optimizer_step_post_hook(end_step)
    del sys.argv[0]
    with Witness() as witness:
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
