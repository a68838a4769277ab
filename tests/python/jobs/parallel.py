"""Training scripts that know nothing of the recorder: parallel.py KIND [WIDTH], under torchrun.

A witness logs the collectives of one more step.
"""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from witness import Witness

WIDTH = int(sys.argv[2]) if len(sys.argv) > 2 else 32


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x):
        return self.down(self.up(x).relu())


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Mlp() for _ in range(2))

    def forward(self, x, order=(0, 1)):
        for index in order:
            x = self.layers[index](x)
        return x


def shard(model, mesh):
    for part in [*model.layers, model]:
        fully_shard(part, mesh=mesh)


def prepare(kind):
    model, x, rank = Model(), torch.randn(8, WIDTH), dist.get_rank()
    order = (1, 0) if kind == "swapped_fsdp" and rank == 1 else (0, 1)
    if kind == "ddp":
        model = nn.parallel.DistributedDataParallel(model)
    elif kind == "compiled":
        model = torch.compile(model)
    elif kind == "swapped_fsdp":
        shard(model, init_device_mesh("cpu", (dist.get_world_size(),)))
    elif kind == "hsdp":
        shard(model, init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicate", "shard")))
    elif kind == "tp_fsdp":
        mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
        for layer in model.layers:
            plan = {"up": ColwiseParallel(), "down": RowwiseParallel()}
            parallelize_module(layer, mesh["tp"], plan)
        shard(model, mesh["dp"])
    elif kind == "pipeline":
        stage = PipelineStage(Mlp(), rank, dist.get_world_size(), torch.device("cpu"))
        schedule = Schedule1F1B(stage, dist.get_world_size(), loss_fn=nn.functional.mse_loss)
        target = x if stage.is_last else None
        return stage.submod, lambda: schedule.step(*[x] * stage.is_first, target=target)
    return model, lambda: model(x, order).square().mean().backward()


def train():
    torch.manual_seed(0)
    model, compute = prepare(sys.argv[1])
    optimizer = torch.optim.AdamW(model.parameters())

    def step():
        compute()
        dist.all_reduce(torch.ones(1), dist.ReduceOp.MAX)
        optimizer.step()
        optimizer.zero_grad()

    for _ in range(3):
        step()
    with Witness() as witness:
        step()
    witness.save()


dist.init_process_group("gloo")
train()  # A DDP model that outlives the group can deadlock in joining Gloo's threads.
dist.barrier()
dist.destroy_process_group()
