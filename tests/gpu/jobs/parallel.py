"""Jobs for several ranks on NCCL. They are small, since the ranks may share a GPU."""

import torch
import torch.distributed as dist
from models import language_model, tokens, training
from torch import nn
from torch.distributed.device_mesh import init_device_mesh

JOBS = {}


def job(build):
    JOBS[build.__name__] = build
    return build


def small_llama():
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4}
    return language_model(**sizes)


def next_token(model):
    torch.manual_seed(dist.get_rank())
    ids = tokens(2, 256)
    return training(model, lambda: model(input_ids=ids, labels=ids).loss, torch.bfloat16)


def layers():
    return nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256)).cuda()


@job
def ddp():
    return next_token(nn.parallel.DistributedDataParallel(small_llama(), bucket_cap_mb=4))


@job
def fsdp():
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    model = small_llama()
    for module in (*model.model.layers, model):
        fully_shard(module, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32))
    return next_token(model)


@job
def fsdp1():
    from torch.distributed.fsdp import FullyShardedDataParallel
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    model = small_llama()
    policy = ModuleWrapPolicy([type(model.model.layers[0])])
    return next_token(FullyShardedDataParallel(model, auto_wrap_policy=policy))


@job
def tensor_parallel():
    from torch.distributed.tensor import Shard, parallel

    plan = {
        "0": parallel.ColwiseParallel(input_layouts=Shard(0)),
        "2": parallel.RowwiseParallel(output_layouts=Shard(0)),
    }
    mesh = init_device_mesh("cuda", (dist.get_world_size(),))
    model, inputs = parallel.parallelize_module(layers(), mesh, plan), torch.randn(64, 256).cuda()
    return training(model, lambda: model(inputs).square().mean())


@job
def pipeline():
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    rank, size, model = dist.get_rank(), dist.get_world_size(), layers()
    stage = PipelineStage(model, rank, size, torch.device("cuda", torch.cuda.current_device()))
    schedule = Schedule1F1B(stage, 4, nn.functional.mse_loss)
    optimizer, batch = torch.optim.SGD(model.parameters()), torch.randn(64, 256).cuda()

    def step():
        schedule.step(*[batch] * (rank == 0), target=batch if rank == size - 1 else None)
        optimizer.step()
        optimizer.zero_grad()
        return model[0].weight.detach().sum()

    return step


@job
def collectives():
    rank, size, model = dist.get_rank(), dist.get_world_size(), layers()
    inputs = torch.randn(64, 256).cuda()
    train = training(model, lambda: model(inputs).square().mean())
    everyone = range(size)

    def blank(count):
        return torch.empty(count, device="cuda")

    def step():
        own = inputs[rank] + rank
        dist.broadcast(own.clone(), 1)
        dist.reduce(own.clone(), 0, dist.ReduceOp.MAX)
        dist.all_reduce(own.bfloat16(), dist.ReduceOp.AVG, async_op=True).wait()
        dist.all_gather([blank(256) for _ in everyone], own)
        dist.all_gather([blank(1 + each) for each in everyone], own[: 1 + rank])
        dist.reduce_scatter(blank(256), list(inputs[:size]))
        dist.gather(own, [blank(256) for _ in everyone] if rank == 0 else None, 0)
        dist.scatter(blank(256), list(inputs[:size]) if rank == 1 else None, 1)
        dist.all_to_all([blank(256) for _ in everyone], list(inputs[:size]))
        sent, due = [1 + each for each in everyone], [1 + rank] * size
        dist.all_to_all_single(blank(sum(due)), own[: sum(sent)], due, sent)
        ring = [(dist.isend, own, (rank + 1) % size), (dist.irecv, blank(256), (rank - 1) % size)]
        for work in dist.batch_isend_irecv([dist.P2POp(*each) for each in ring]):
            work.wait()
        if rank < 2:
            (dist.recv if rank else dist.send)(own, 1 - rank)
        dist.all_gather_object([None] * size, "rank" * (1 + rank))
        dist.barrier()
        return train()

    return step
