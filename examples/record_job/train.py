"""Records one step of a small DDP job. Start it with torchrun."""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.profiler import ExecutionTraceObserver, profile, schedule


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder for the traces")
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], default="bfloat16")
    parser.add_argument("--gather-loss", action="store_true")
    options = parser.parse_args()

    # Saves the least and greatest token, so that the replay looks up the same rows.
    os.environ["ENABLE_PYTORCH_EXECUTION_TRACE_SAVE_INTEGRAL_TENSOR_RANGE"] = "1"
    layers = nn.Sequential(
        nn.Embedding(100, 32), nn.Linear(32, options.width), nn.ReLU(), nn.Linear(options.width, 10)
    )
    layers.to(getattr(torch, options.dtype))
    # First, since its imports would keep Gloo's threads alive, which can abort Python's exit.
    optimizer = torch.optim.AdamW(layers.parameters(), foreach=True)
    dist.init_process_group("gloo")
    model = DistributedDataParallel(layers)
    tokens, labels = torch.randint(100, (16,)), torch.randint(10, (16,))

    options.out.mkdir(parents=True, exist_ok=True)
    observer = ExecutionTraceObserver()
    observer.register_callback(str(options.out / f"rank-{dist.get_rank()}.json"))
    # The first steps differ from the rest: the optimizer makes its state, and DDP its buckets.
    third_step = schedule(wait=1, warmup=1, active=1, repeat=1)
    with profile(schedule=third_step, execution_trace_observer=observer) as profiler:
        for _ in range(3):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(tokens), labels)
            loss.backward()
            optimizer.step()
            if options.gather_loss:
                losses = [torch.empty_like(loss) for _ in range(dist.get_world_size())]
                dist.all_gather(losses, loss.detach())
            profiler.step()
    # Optional: with the Kineto trace beside it, a replay shows the job's times next to its own.
    profiler.export_chrome_trace(str(options.out / f"kineto-{dist.get_rank()}.json"))
    del model  # If it outlives the group, PyTorch can deadlock in joining Gloo's threads.
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
