"""Runs one of the jobs of models.py or parallel.py, and prints what PyTorch itself measured."""

import argparse
import json
import os
import statistics
import time

import models
import parallel
import torch
import torch.distributed as dist

JOBS = models.JOBS | parallel.JOBS


def measure(name, steps):
    torch.manual_seed(0)
    step = JOBS[name]()
    results, times = [], []
    for _ in range(steps):
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        began = time.perf_counter()
        result = step()
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - began))
        results.append(result.item())
        del result
    return {
        "job": name,
        "results": results,
        "step_ms": statistics.median(times[steps // 2 :]),
        "allocated": torch.cuda.max_memory_allocated(),
        "reserved": torch.cuda.max_memory_reserved(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--steps", type=int, default=8)
    options = parser.parse_args()
    if options.job in parallel.JOBS:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        dist.init_process_group("nccl")
    measured = measure(options.job, options.steps)
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(measured), flush=True)
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
