"""Parallel jobs for four ranks, healthy or with one bug: replicas.py [--blocks] JOB[:BUG]...

With --blocks each is recorded to a folder of its name. Afterwards JOB.json lists the parameters that
should be equal on some ranks and are not, which is the witness. A comment marks each bug's line.
"""

import contextlib
import gc
import json
import math
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.nn.functional import all_gather, all_to_all_single
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)
from torch.nn.parallel import DistributedDataParallel

import et_replay

WIDTH = 16


class Block(nn.Module):
    def __init__(self, hidden=2 * WIDTH):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up, self.down = nn.Linear(WIDTH, hidden), nn.Linear(hidden, WIDTH)

    def forward(self, x):
        return x + self.down(self.up(self.norm(x)).relu())


def blocks():
    return nn.Sequential(Block(), Block())


def batch(seed, *shape):
    """The same on the ranks that give one seed."""
    batch.count += 1
    generator = torch.Generator().manual_seed(1000 * batch.count + seed)
    return torch.randn(*(shape or (8, WIDTH)), generator=generator)


def loss_of(model, *shape, seed=None):
    return model(batch(RANK if seed is None else seed, *shape)).square().mean()


def average(tensors, group=None):
    for tensor in tensors:
        dist.all_reduce(tensor, group=group)
        tensor /= dist.get_world_size(group)


def gradients(module):
    return [each.grad for each in module.parameters()]


def everywhere(model):
    return [(name, each, None) for name, each in model.named_parameters()]


# Each job yields the optimizers and the witness's list of names, parameters and groups. After that
# it yields at the end of each backward pass, and is resumed after the first optimizer's step.


def ddp(bug):
    model = nn.Sequential(nn.BatchNorm1d(WIDTH), Block(), nn.Dropout(0.1), Block())
    model[1].up.requires_grad_(False)
    model[3].unused = nn.Linear(4, 4)
    wrapped = DistributedDataParallel(
        model, find_unused_parameters=True, gradient_as_bucket_view=True
    )
    torch.manual_seed(RANK)
    if bug == "reset":
        model[3].down.reset_parameters()
    rate = 0.01 * (1 + RANK / 7) if bug == "rates" else 0.01
    yield torch.optim.AdamW(model.parameters(), rate, foreach=True), everywhere(model)
    while True:
        for micro in range(4):
            syncs = micro == (0 if bug == "no_sync" else 3) or bug == "syncs_always"
            with contextlib.nullcontext() if syncs else wrapped.no_sync():
                loss = loss_of(wrapped)
                loss.backward()
        print(loss.item())
        if bug == "local_factor":
            for gradient in filter(torch.is_tensor, gradients(model)):
                gradient *= 1 / (1 + loss.detach())  # local_factor
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        yield


def hooks(bug):
    model, scaler = DistributedDataParallel(blocks()), torch.amp.GradScaler("cpu", 16.0)
    if bug == "power_sgd":
        state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2, min_compression_rate=1)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    else:
        model.register_comm_hook(None, default_hooks.fp16_compress_hook)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    yield None, everywhere(model.module)
    while True:
        optimizer.zero_grad()
        scaler.scale(loss_of(model)).backward()
        scaler.step(optimizer)
        scaler.update()
        yield


def compiled(bug):
    trunk, head = DistributedDataParallel(blocks()), DistributedDataParallel(Block())
    layers = torch.compile(trunk), torch.compile(head.module if bug else head)
    yield torch.optim.SGD([*trunk.parameters(), *head.parameters()], 0.1), everywhere(head.module)
    while True:
        loss_of(lambda x: layers[1](layers[0](x))).backward()
        yield


def two_optimizers(bug):
    trunk, head = DistributedDataParallel(blocks()), DistributedDataParallel(Block())
    second = torch.optim.Adam(head.parameters(), 0.01, fused=True)
    yield torch.optim.SGD(trunk.parameters(), 0.1), everywhere(head.module)
    while True:
        loss_of(nn.Sequential(trunk, head.module if bug else head)).backward()
        yield
        second.step()
        second.zero_grad()


def by_hand(bug):
    """With "order", the odd ranks reduce two gradients of one size the other way round."""
    torch.manual_seed(RANK if bug == "seeds" else 0)
    model = blocks()
    yield torch.optim.SGD(model.parameters(), 0.1), everywhere(model)
    while True:
        loss = loss_of(model)
        loss.backward()
        order = model[::-1] if bug == "order" and RANK % 2 else model
        for block in order[: 1 if bug == "forgets" else 2]:
            average(gradients(block))
        metrics = [loss.detach(), batch(RANK).mul(model[0].norm.weight.detach()).sum()]
        dist.all_reduce(torch.stack(metrics[:: -1 if bug == "stack" and RANK == 1 else 1]))
        numbers = [each.item() for each in metrics]
        for number in numbers[:: -1 if bug == "numbers" and RANK == 1 else 1]:
            dist.all_reduce(torch.tensor(number))
        yield


def skips(bug):
    model = DistributedDataParallel(blocks())
    yield torch.optim.SGD(model.parameters(), 0.1), everywhere(model.module)

    def is_bad(value):
        number = value.item()
        return math.isnan(number)

    while True:
        loss = loss_of(model)
        checked = loss.detach().clone()
        if not bug:
            dist.all_reduce(checked)
        if is_bad(checked):  # own_loss
            continue
        if not torch.isfinite(loss):
            raise ValueError("the loss is not finite")
        loss.backward()
        yield


def ring(_):
    """Two levels of all-reduce for one block, and sends and receives for the other."""
    model, mesh = blocks(), init_device_mesh("cpu", (2, 2))
    yield torch.optim.SGD(model.parameters(), 0.1), everywhere(model)
    while True:
        loss_of(model).backward()
        for axis in (0, 1):
            average(gradients(model[0]), mesh.get_group(axis))
            for gradient in gradients(model[1]):
                other, peer = torch.empty_like(gradient), RANK ^ (1 << axis)
                sending = dist.isend(gradient, peer)
                dist.recv(other, peer)
                sending.wait()
                gradient += other
        yield


def zero(bug):
    """Each rank updates a quarter of a flat buffer, which is gathered after the optimizer's step."""
    model = blocks()
    flat = nn.utils.parameters_to_vector(model.parameters()).detach()
    nn.utils.vector_to_parameters(flat, model.parameters())
    own = flat.chunk(4)[RANK].requires_grad_()
    yield torch.optim.Adam([own], 0.01), everywhere(model)
    while True:
        model.zero_grad()
        loss_of(model).backward()
        total = torch.cat([each.flatten() for each in gradients(model)])
        dist.all_reduce(total)
        own.grad = total.chunk(4)[RANK]
        yield
        if not bug:
            dist.all_gather(list(flat.chunk(4)), own.detach().clone())


def zero_redundancy(_):
    model = DistributedDataParallel(blocks())
    yield ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam), everywhere(model.module)
    while True:
        loss_of(model).backward()
        yield


def fsdp(bug):
    model = blocks()
    shape = (4,) if bug == "flat" else (2, 2)
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("replicate", "shard")[-len(shape) :])
    for part in [*model, model]:
        fully_shard(part, mesh=mesh)
    if bug == "noise":
        model[1].set_all_reduce_hook(lambda total: total.add_(batch(RANK, 1)))
    copies = [(name, each, mesh.get_group(0)) for name, each in model.named_parameters()]
    yield torch.optim.AdamW(model.parameters()), [] if bug == "flat" else copies
    while True:
        loss_of(model).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        yield


def sequence_parallel(bug):
    model = nn.Sequential(Block(), Block(), nn.Linear(WIDTH, WIDTH))
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    for block in model[:2]:
        plan = {
            "up": ColwiseParallel(input_layouts=Shard(1)),
            "down": RowwiseParallel(output_layouts=Shard(1)),
        }
        if bug != "plain_norm":
            plan["norm"] = SequenceParallel(use_local_output=True)
        parallelize_module(block, mesh["tp"], plan)
    whole = [(name, each) for name, each in model.named_parameters() if "norm" in name]
    copies = [(name, each, mesh.get_group("tp")) for name, each in whole]
    yield torch.optim.SGD(model.parameters(), 0.1, foreach=False), copies
    while True:
        x = batch(mesh["dp"].get_local_rank(), 2, 8, WIDTH).chunk(2, 1)[RANK % 2]
        x = DTensor.from_local(model[:2](x), mesh["tp"], [Shard(1)]).full_tensor()
        model[2](x).square().mean().backward()
        for parameter in model.parameters():
            if isinstance(parameter, DTensor) and parameter.placements == (Replicate(),):
                parameter.grad = parameter.grad.redistribute(placements=[Replicate()])
        local = [getattr(each, "to_local", each.detach)() for each in gradients(model)]
        average(local, mesh.get_group("dp"))
        yield


def tensor_parallel_fsdp(_):
    model, mesh = blocks(), init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    for block in model:
        plan = {
            "norm": SequenceParallel(use_local_output=True),
            "up": ColwiseParallel(input_layouts=Shard(1)),
            "down": RowwiseParallel(output_layouts=Shard(1)),
        }
        fully_shard(parallelize_module(block, mesh["tp"], plan), mesh=mesh["dp"])
    fully_shard(model, mesh=mesh["dp"])
    whole = [(name, each) for name, each in model.named_parameters() if "norm" in name]
    yield torch.optim.AdamW(model.parameters()), [(*each, mesh.get_group("tp")) for each in whole]
    while True:
        model(batch(RANK // 2, 2, 8, WIDTH).chunk(2, 1)[RANK % 2]).square().mean().backward()
        yield


class Reduce(torch.autograd.Function):
    @staticmethod
    def forward(context, x, group, in_forward, in_backward):
        context.group, context.in_backward = group, in_backward
        x = x.clone()
        if in_forward:
            dist.all_reduce(x, group=group)
        return x

    @staticmethod
    def backward(context, gradient):
        gradient = gradient.clone()
        if context.in_backward:
            dist.all_reduce(gradient, group=context.group)
        return gradient, None, None, None


def tensor_parallel(bug):
    """Shards in plain tensors that start from equal weights, under DDP."""
    model, mesh = blocks(), init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    group = mesh.get_group("tp")
    for block in model:
        block.down.bias = None
        for parameter in [*block.up.parameters(), block.down.weight]:
            parameter.data += RANK % 2 / 100 if bug != "equal" else 0
            if bug != "unmarked":
                parameter.tensor_model_parallel = True

    def forward(x):
        for block in model:
            inner = Reduce.apply(block.norm(x), group, False, bug != "lost_reduction")
            inner = block.up(inner)  # lost_reduction
            inner = Reduce.apply(block.down(inner.relu()), group, True, False)
            x = x + nn.functional.dropout(inner, 0.5)  # dropout
        return x

    model.forward = forward
    wrapped = DistributedDataParallel(model, process_group=mesh.get_group("dp"))
    torch.manual_seed(RANK if bug == "dropout" else RANK // 2)
    whole = [(name, each) for name, each in model.named_parameters() if "norm" in name]
    yield torch.optim.SGD(model.parameters(), 0.1), [(*each, group) for each in whole]
    while True:
        loss_of(wrapped, seed=RANK // 2).backward()
        yield


def pipeline(bug):
    """Two stages share a weight, and each has two copies."""
    model, mesh = Block(), init_device_mesh("cpu", (2, 2), mesh_dim_names=("pp", "dp"))
    stages, copies = mesh.get_group("pp"), mesh.get_group("dp")
    stage = PipelineStage(model, RANK // 2, 2, torch.device("cpu"), group=stages)
    schedule = ScheduleGPipe(stage, 2, loss_fn=nn.functional.mse_loss)
    yield (
        torch.optim.SGD(model.parameters(), 0.1),
        [(*each[:2], copies) for each in everywhere(model)],
    )
    while True:
        x = batch(RANK % 2)
        schedule.step(*[x] * stage.is_first, target=torch.zeros_like(x) if stage.is_last else None)
        dist.all_reduce(model.up.weight.grad, group=stages)
        average(gradients(model.up if bug and stage.is_last else model), copies)
        yield


def experts(bug):
    """Two experts that start from equal weights, each on two ranks."""
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "ep"))
    model = nn.ModuleDict({"dense": Block(), "expert": Block()})
    exchange = lambda x: all_to_all_single(torch.empty_like(x), x, group=mesh.get_group("ep"))
    copies = [(*each, mesh.get_group("dp")) for each in model.expert.named_parameters("expert")]
    yield torch.optim.SGD(model.parameters(), 0.1), copies
    while True:
        loss_of(lambda x: exchange(model.expert(exchange(model.dense(x))))).backward()
        average(gradients(model.dense))
        if not bug:
            average(gradients(model.expert), mesh.get_group("dp"))
        yield


def context_parallel(_):
    model = DistributedDataParallel(nn.Linear(WIDTH, 3 * WIDTH))
    yield torch.optim.SGD(model.parameters(), 0.1), everywhere(model.module)
    while True:
        query, *rest = model(batch(0, 1, 16, WIDTH).chunk(4, 1)[RANK]).chunk(3, 2)
        key, value = (torch.cat(all_gather(each.contiguous()), 1) for each in rest)
        nn.functional.scaled_dot_product_attention(query, key, value).square().mean().backward()
        yield


def wrong_group(_):
    model = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH))
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "cp"))
    yield torch.optim.SGD(model.parameters(), 0.1), everywhere(model)
    while True:
        own = model[0](batch(RANK))
        whole = Reduce.apply(own, mesh.get_group("cp"), True, True)
        model[1](own + whole.mean(0)).square().mean().backward()
        average(gradients(model), mesh.get_group("dp"))
        yield


def tied(bug):
    """Ranks 0 and 1 have the embedding, and ranks 2 and 3 the head."""
    mesh, is_first = init_device_mesh("cpu", (2, 2), mesh_dim_names=("pp", "dp")), RANK < 2
    layer = nn.Embedding(8, WIDTH) if is_first else nn.Linear(WIDTH, 8, bias=False)
    dist.broadcast(layer.weight.data, 0)
    yield torch.optim.SGD(layer.parameters(), 0.1), everywhere(layer)
    while True:
        x = torch.empty(8, WIDTH)
        if is_first:
            hidden = layer(torch.arange(8) % 3)
            dist.send(hidden.detach(), RANK + 2)
            dist.recv(x, RANK + 2)
            hidden.backward(x)
        else:
            dist.recv(x, RANK - 2)
            layer(x.requires_grad_()).square().mean().backward()
            dist.send(x.grad, RANK - 2)
        average(gradients(layer), mesh.get_group("dp") if bug else None)
        yield


def owners(_):
    """Each rank puts its own gradient among the gathered ones, and one of them makes the update."""
    model = Block()
    yield torch.optim.SGD(model.parameters(), 0.1), everywhere(model)
    while True:
        loss_of(model).backward()
        for gradient in gradients(model.up) + gradients(model.norm):
            parts = [torch.empty_like(gradient) for _ in range(4)]
            dist.all_gather(parts, gradient)
            parts[RANK] = gradient
            gradient.copy_(torch.stack(parts).mean(0))
        for owner, parameter in enumerate(model.down.parameters()):
            dist.all_reduce(parameter.grad)
            parameter.grad = parameter.grad / 4 if owner == RANK else torch.zeros_like(parameter)
            dist.all_reduce(parameter.grad)
        yield


def overlapped(_):
    """Rank 0 updates the weight. Its broadcast is still in flight when the step ends."""
    model, works = DistributedDataParallel(nn.Linear(WIDTH, WIDTH, bias=False)), []
    weight, group = model.module.weight, dist.new_group()

    class Owned(torch.optim.Optimizer):
        def step(self):
            if RANK == 0:
                weight.data -= weight.grad / 10
                time.sleep(0.3)
            works.append(dist.broadcast(weight.data, 0, group, async_op=True))

    yield Owned([weight], {}), everywhere(model.module)
    while True:
        loss_of(model).backward()
        yield
        works.pop().wait()


def averaged(_bug):
    """A moving average has the names of the model's parameters."""
    models = [Block(), Block()]
    models[0] = DistributedDataParallel(models[0])
    models[1].load_state_dict(models[0].module.state_dict())
    yield torch.optim.SGD(models[0].parameters(), 0.1), everywhere(models[0].module)
    while True:
        with torch.no_grad():
            torch._foreach_lerp_(*(list(each.parameters()) for each in models[::-1]), 0.5)
        loss_of(models[0]).backward()
        yield


def later(bug):
    """With "skips", rank 1 leaves out an update after the recorded step."""
    model = DistributedDataParallel(Block())
    yield torch.optim.SGD(model.parameters(), 0.1), everywhere(model.module)
    for step in range(4):
        loss_of(model).backward()
        if bug == "skips" and step == 3 and RANK == 1:
            model.zero_grad()
        yield
    yield


def differs(parameter, group):
    own = getattr(parameter, "to_local", parameter.detach)().detach().contiguous()
    copies = [torch.empty_like(own) for _ in range(dist.get_world_size(group))]
    dist.all_gather(copies, own, group=group)
    return any(not torch.equal(own, copy) for copy in copies)


def run(name, records):
    torch.manual_seed(0)
    batch.count = 0
    kind, _, bug = name.partition(":")
    job = globals()[kind](bug)
    optimizer, replicas = next(job)
    for step in range(4):
        with et_replay.record(name) if records and step == 2 else contextlib.nullcontext():
            next(job)
            if optimizer is not None:
                optimizer.step()
                optimizer.zero_grad()
    next(job)
    drifted = [None] * 4
    dist.all_gather_object(drifted, [each[0] for each in replicas if differs(*each[1:])])
    if RANK == 0:
        Path(f"{name}.json").write_text(json.dumps(sorted({n for each in drifted for n in each})))


if __name__ == "__main__":
    dist.init_process_group("gloo")
    RANK = dist.get_rank()
    gc.freeze()  # Each recording collects garbage and searches the heap.
    for argument in sys.argv[1:]:
        if argument != "--blocks":
            run(argument, "--blocks" in sys.argv)
            gc.collect()
    dist.barrier()
    dist.destroy_process_group()
