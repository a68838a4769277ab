"""Jobs with a bug on rank 1: planted.py BUG [STEP]. With no step, it is in every one."""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

dist.init_process_group("gloo")
rank, bug = dist.get_rank(), sys.argv[1]
layers = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Linear(16, 16), nn.Linear(16, 8))
if bug == "unused":
    for part in [*layers[::2], layers[3], layers]:
        fully_shard(part, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
    optimizer = torch.optim.SGD(layers.parameters(), lr=0.1)
    layers.forward = lambda x, skips: layers[3](
        layers[0](x) if skips else layers[2](layers[0](x))  # unused
    )
    model = layers
else:
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for step in range(100):
    is_due = sys.argv[2:] in ([], [str(step)])
    fault = bug if is_due and rank == 1 else None
    x = torch.randn(4, 8)
    if fault == "evaluation":
        with torch.no_grad():
            model.eval()(x)  # evaluation
        model.train()
    loss = (model(x, fault) if bug == "unused" else model(x)).square().mean()  # forward
    if fault != "backward":
        loss.backward()  # backward
    if fault == "logged":
        dist.all_reduce(loss.detach())  # logged
    if bug in ("receive", "receive_count", "none") and rank < 2:
        buffer = torch.ones(128, dtype=torch.int64 if bug == "receive_count" else torch.float32)
        if rank == 0 or (is_due and bug != "none"):
            dist.recv(buffer, 1 - rank)  # receive
            dist.send(buffer, 1 - rank)
        else:
            dist.send(buffer, 0)
            dist.recv(buffer, 0)
    optimizer.step()
    optimizer.zero_grad()
