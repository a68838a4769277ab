"""A two-layer model under DistributedDataParallel."""

import torch
import torch.distributed as dist
from torch import nn


def train():
    layers = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-7)
    for _ in range(4):
        loss = model(torch.randn(6, 8)).square().mean()
        loss.backward()
        dist.all_reduce(loss.detach(), dist.ReduceOp.MAX)
        optimizer.step()
        optimizer.zero_grad()


dist.init_process_group("gloo")
train()
dist.barrier()
dist.destroy_process_group()
