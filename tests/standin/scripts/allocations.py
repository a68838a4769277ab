"""Allocates and frees at random on three streams, and prints the allocator's statistics."""

import random

import torch

draw = random.Random(0)
streams = [torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.Stream()]
held = []
for turn in range(3000):
    if held and draw.random() < 0.45:
        held.pop(draw.randrange(len(held)))
    else:
        with torch.cuda.stream(draw.choice(streams)):
            held.append(
                torch.empty(int(2 ** draw.uniform(0, 26)), dtype=torch.uint8, device="cuda")
            )
    if turn % 700 == 699:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    if turn % 500 == 499:
        stats = torch.cuda.memory_stats()
        kinds = ("allocated_bytes", "reserved_bytes", "requested_bytes", "allocation", "segment")
        print(*(stats[f"{kind}.all.{when}"] for kind in kinds for when in ("current", "peak")))
