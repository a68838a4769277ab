"""A DDP job in which only one rank does what the argument names. Its weights are too large for a
dry run to compute. A real run writes to `drifts` whether its replicas differ at the end."""

import contextlib
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

change = sys.argv[1]
dist.init_process_group("gloo")
rank = dist.get_rank()
model = nn.Sequential(nn.Linear(300, 300), nn.ReLU(), nn.Linear(300, 300))
saved = {name: torch.full_like(each, 0.01) for name, each in model.state_dict().items()}
if change == "loads_first" and rank == 0:
    model.load_state_dict(saved)
wrapped = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=change == "clips_view")
if change in ("loads", "loads_and_broadcasts") and rank == 0:
    model.load_state_dict(saved)
if change == "loads_and_broadcasts":
    for parameter in model.parameters():
        dist.broadcast(parameter.data, 0)
if change == "sends_state":
    sent = [model.state_dict()]
    dist.broadcast_object_list(sent, 0)
    model.load_state_dict(sent[0])
optimizer = torch.optim.AdamW(model.parameters(), foreach=change == "clips_view")
torch.manual_seed(rank)
for step in range(1, 13):
    with wrapped.no_sync() if (change, step) == ("late_no_sync", 9) else contextlib.nullcontext():
        wrapped(torch.randn(8, 300)).square().sum().backward()
    if change.startswith("clips") and rank == 0:
        nn.utils.clip_grad_norm_(model.parameters(), 0.01)  # clips
    if change == "logs" and rank == 0:
        print(nn.utils.get_total_norm(each.grad for each in model.parameters()).item())
        print(nn.utils.clip_grad_norm_(model.parameters(), float("inf")).item() if step > 4 else 0)
    optimizer.step()
    optimizer.zero_grad()
    with torch.no_grad():
        if change == "clamps" and rank == 1:
            model[0].weight.clamp_(-0.01, 0.01)  # clamps
        if change == "evaluates" and rank == 0:
            own = {name: each.clone() for name, each in model.state_dict().items()}
            model.load_state_dict(saved)
            model(torch.randn(8, 300))
            model.load_state_dict(own)
        if change == "reloads" and rank == 0:
            torch.save(model.state_dict(), "saved.pt")
            model.load_state_dict(torch.load("saved.pt"))
        if change.startswith("reverts") and step == 4 and rank == 0:
            torch.save(model.state_dict(), "best.pt")
        if change == "reverts_all" and step == 7:
            dist.barrier()
        if change.startswith("reverts") and step == 7 and (rank == 0 or change == "reverts_all"):
            model.load_state_dict(torch.load("best.pt"))
        if change == "others_load" and step == 7:
            if rank == 0:
                torch.save(model.state_dict(), "saved.pt")
            dist.barrier()
            if rank != 0:
                model.load_state_dict(torch.load("saved.pt"))
        if change == "flattens" and rank == 0:
            flat = nn.utils.parameters_to_vector(model.parameters())
            nn.utils.vector_to_parameters(flat, model.parameters())
weights = [torch.empty(300, 300) for _ in range(2)]
dist.all_gather(weights, model[0].weight.detach())
Path("drifts").write_text(str(not torch.equal(*weights)))
time.sleep(0.5)  # Gloo's threads abort the process if they still hold tensors as Python exits.
dist.destroy_process_group()
