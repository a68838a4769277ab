"""Two pipeline stages under the 1F1B schedule."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

dist.init_process_group("gloo")
stage = PipelineStage(nn.Linear(8, 8), dist.get_rank(), 2, torch.device("cpu"))
schedule = Schedule1F1B(stage, 2, loss_fn=nn.functional.mse_loss)
optimizer = torch.optim.SGD(stage.submod.parameters(), lr=0.1)
batch = torch.randn(4, 8)
for _ in range(4):
    if stage.is_first:
        schedule.step(batch)
    else:
        schedule.step(target=batch)
    optimizer.step()
    optimizer.zero_grad()
dist.barrier()
dist.destroy_process_group()
