"""Two ranks reduce on two groups in opposite orders, so that their GPU waits for ever."""

import os
import threading

import torch
import torch.distributed as dist

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
dist.init_process_group("nccl")
groups, values = [dist.new_group(), dist.new_group()], torch.ones(4, device="cuda")
for group in groups:
    dist.all_reduce(values, group=group)
threading.Timer(12, os._exit, [1]).start()
for group in reversed(groups) if dist.get_rank() else groups:
    dist.all_reduce(values, group=group)
values.sum().item()
