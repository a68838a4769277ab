"""A 2 x 2 job in which one rank goes wrong in its third step: faulty.py FAULT RANK."""

import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
rows = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])][rank // 2]
columns = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])][rank % 2]
weight = torch.ones(8, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.1)

for step in range(4):
    fault = sys.argv[1] if step == 2 and rank == int(sys.argv[2]) else None
    weight.square().sum().backward()
    first, second = torch.ones(8), torch.ones(8)
    dist.all_reduce(first, group=rows)
    if step == 2:
        Path(f"began.{rank}").touch()
    if fault == "stall":
        time.sleep(600)  # stall
    if fault != "skip":
        dist.all_reduce(second, group=columns if fault == "group" else rows)  # group
    if fault == "swap":
        dist.barrier()  # swap
    dist.all_reduce(weight.grad, group=columns)  # skip
    if fault != "swap":
        dist.barrier()
    optimizer.step()
