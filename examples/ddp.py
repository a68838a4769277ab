"""A small DDP job that knows nothing of et_replay. Start it with torchrun."""

import argparse

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=256)
    width = parser.parse_args().width

    layers = nn.Sequential(nn.Linear(64, width), nn.ReLU(), nn.Linear(width, 10))
    # First, since its imports would keep Gloo's threads alive, which can abort Python's exit.
    optimizer = torch.optim.AdamW(layers.parameters())
    dist.init_process_group("gloo")
    model = DistributedDataParallel(layers)
    for _ in range(20):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(torch.randn(32, 64)), torch.randint(10, (32,))).backward()
        optimizer.step()
    del model  # If it outlives the group, PyTorch can deadlock in joining Gloo's threads.
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
