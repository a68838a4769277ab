"""A job that fails unless small messages arrive as on Gloo, and whose routing reads large data."""

import sys

import torch
import torch.distributed as dist
from torch import nn

device = sys.argv[1]
dist.init_process_group("gloo" if device == "cpu" else "nccl")
rank, size = dist.get_rank(), dist.get_world_size()
last = size - 1


def check_messages():
    names = [None] * size
    dist.all_gather_object(names, "x" * (rank + 1))
    assert names == ["x" * (each + 1) for each in range(size)]
    settings = [{"lr": 0.5} if rank == last else None]
    dist.broadcast_object_list(settings, last)
    assert settings == [{"lr": 0.5}]
    own = [None]
    dist.scatter_object_list(own, list(range(10, 10 + size)) if rank == 0 else None)
    assert own == [10 + rank]
    total, most = torch.tensor([rank + 1], device=device), torch.tensor(rank / 2, device=device)
    dist.all_reduce(total)
    dist.all_reduce(most, dist.ReduceOp.MAX)
    assert (total.item(), most.item()) == (size * (size + 1) // 2, last / 2)
    token = torch.tensor([rank], device=device)
    if rank == last:
        dist.send(token, 0)
    elif rank == 0:
        assert (dist.recv(token), token.item()) == (last, last)


def route(x):
    experts = router(x).topk(1).indices.flatten()
    counts = torch.bincount(experts, minlength=size)
    arriving = torch.empty_like(counts)
    dist.all_to_all_single(arriving, counts)
    sent, received = counts.tolist(), arriving.tolist()  # routing
    tokens = x.new_empty(sum(received), x.shape[1])
    dist.all_to_all_single(tokens, x[experts.argsort()], received, sent)
    return tokens


check_messages()
router, expert = nn.Linear(512, size, device=device), nn.Linear(512, 512, device=device)
optimizer = torch.optim.SGD(expert.parameters(), lr=0.1)
for _ in range(100):
    x = torch.randn(300 + 7 * rank, 512, device=device)
    assert torch.isfinite(x).all()
    expert(route(x)).sum().backward()
    optimizer.step()
