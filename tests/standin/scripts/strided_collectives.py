"""Prints which collectives refuse tensors that are not contiguous."""

import itertools
import os

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")


def dense(rows):
    return torch.zeros(rows, 4, 2, 2, device="cuda")


LAYOUTS = {
    "strided": lambda rows: torch.zeros(rows, 8, 2, 2, device="cuda")[:, :4],
    "transposed": lambda rows: dense(rows).mT,
    "channels_last": lambda rows: dense(rows).to(memory_format=torch.channels_last),
}
CALLS = {
    "all_reduce": lambda a, b: dist.all_reduce(a(2)),
    "broadcast": lambda a, b: dist.broadcast(a(2), 0),
    "reduce": lambda a, b: dist.reduce(a(2), 0),
    "all_gather": lambda a, b: dist.all_gather([b(2), b(2)], a(2)),
    "all_gather_into_tensor": lambda a, b: dist.all_gather_into_tensor(b(4), a(2)),
    "reduce_scatter": lambda a, b: dist.reduce_scatter(b(2), [a(2), a(2)]),
    "reduce_scatter_tensor": lambda a, b: dist.reduce_scatter_tensor(b(2), a(4)),
    "all_to_all_single": lambda a, b: dist.all_to_all_single(b(4), a(4)),
    "all_to_all": lambda a, b: dist.all_to_all([b(2), b(2)], [a(2), a(2)]),
    "send": lambda a, b: dist.recv(a(2), 0) if rank else dist.send(a(2), 1),
}
for (name, call), (layout, make) in itertools.product(CALLS.items(), LAYOUTS.items()):
    for side, makers in {"input": (make, dense), "output": (dense, make)}.items():
        try:
            call(*makers)
            outcome = "runs"
        except (ValueError, RuntimeError):
            outcome = "is refused"
        if rank == 0:
            print(name, layout, side, outcome)
torch.optim.SGD([dense(2)]).step()
dist.destroy_process_group()
