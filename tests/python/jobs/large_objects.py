"""Sends objects of the given number of bytes in each way, and checks that they arrive."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.optim import ZeroRedundancyOptimizer

size = int(sys.argv[1])
dist.init_process_group(sys.argv[2])
rank = dist.get_rank()
device = f"cuda:{os.environ['LOCAL_RANK']}" if sys.argv[2] == "nccl" else "cpu"
if device != "cpu":
    torch.cuda.set_device(device)


def text_of(sender):
    return str(sender) * (size + sender)


own = [text_of(rank), "and a second"]
dist.broadcast_object_list(own, 0)
assert own[0] == text_of(0)
gathered = [None, None]
dist.all_gather_object(gathered, text_of(rank))
assert gathered == [text_of(0), text_of(1)]
dist.gather_object(text_of(1 - rank), gathered if rank == 0 else None, 0)
assert rank != 0 or gathered == [text_of(1), text_of(0)]
dist.scatter_object_list(own, [text_of(1), text_of(1)], 0)
assert own[0] == text_of(1)
dist.recv_object_list(own, 0) if rank else dist.send_object_list([text_of(0), 0], 1)
assert rank == 0 or own[0] == text_of(0)

model = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(2))).to(device)
model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW)
for _ in range(4):
    model(torch.randn(8, 1024, device=device)).sum().backward()
    optimizer.step()
    optimizer.consolidate_state_dict()
    assert rank != 0 or len(optimizer.state_dict()["state"]) == 4
