"""Rank 1 of three skips an all-reduce in the recorded step, and the others time out."""

import time
from datetime import timedelta

import torch
import torch.distributed as dist

import et_replay

dist.init_process_group("gloo")
group = dist.new_group(timeout=timedelta(seconds=5))
for step in range(4):
    dist.all_reduce(torch.ones(4) * step, group=group)
    if step == 2 and dist.get_rank() == 1:
        time.sleep(60)
    dist.all_reduce(torch.ones(8), group=group)
    et_replay.step()
