"""Trains a Llama-like model with tensor parallelism and FSDP2. The default has 8B parameters."""

import argparse
import os
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import Replicate
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn import functional


@dataclass(frozen=True)
class Sizes:
    layers: int = 32
    width: int = 4096
    hidden: int = 14336
    head: int = 128
    kv_heads: int = 8
    vocabulary: int = 128256
    sequence: int = 8192
    tp: int = 8


class Block(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.head = sizes.head
        self.attention_norm, self.mlp_norm = nn.RMSNorm(sizes.width), nn.RMSNorm(sizes.width)
        self.q = nn.Linear(sizes.width, sizes.width, bias=False)
        self.k = nn.Linear(sizes.width, sizes.kv_heads * sizes.head, bias=False)
        self.v = nn.Linear(sizes.width, sizes.kv_heads * sizes.head, bias=False)
        self.out = nn.Linear(sizes.width, sizes.width, bias=False)
        self.gate = nn.Linear(sizes.width, sizes.hidden, bias=False)
        self.up = nn.Linear(sizes.width, sizes.hidden, bias=False)
        self.down = nn.Linear(sizes.hidden, sizes.width, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed = self.attention_norm(x)
        q, k, v = (
            part(normed).unflatten(-1, (-1, self.head)).transpose(1, 2)
            for part in (self.q, self.k, self.v)
        )
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        added: torch.Tensor = self.down(functional.silu(self.gate(normed)) * self.up(normed))
        return x + added


def build(sizes: Sizes) -> nn.Module:
    shape = (dist.get_world_size() // sizes.tp, sizes.tp)
    mesh = init_device_mesh("cuda", shape, mesh_dim_names=("dp", "tp"))
    with torch.device("meta"):
        embedding = nn.Embedding(sizes.vocabulary, sizes.width)
        blocks = [Block(sizes) for _ in range(sizes.layers)]
        head = nn.Linear(sizes.width, sizes.vocabulary, bias=False)
        model = nn.Sequential(embedding, *blocks, nn.RMSNorm(sizes.width), head)
    policy = MixedPrecisionPolicy(torch.bfloat16, reduce_dtype=torch.float32)
    parallelize_module(embedding, mesh["tp"], RowwiseParallel(input_layouts=Replicate()))
    parallelize_module(head, mesh["tp"], ColwiseParallel(output_layouts=Replicate()))
    for block in blocks:
        for part in (block.q, block.k, block.v, block.gate, block.up):
            parallelize_module(part, mesh["tp"], ColwiseParallel())
        for part in (block.out, block.down):
            parallelize_module(part, mesh["tp"], RowwiseParallel())
        fully_shard(block, mesh=mesh["dp"], mp_policy=policy)
    fully_shard(model, mesh=mesh["dp"], mp_policy=policy)
    model.to_empty(device="cuda")
    for parameter in model.parameters():
        nn.init.constant_(parameter, 0.02)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in vars(Sizes()).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    sizes = Sizes(**vars(parser.parse_args()))
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    model = build(sizes)
    # An optimizer takes its parameters from one mesh at a time.
    groups = [
        {"params": [each for each in model.parameters() if each.dim() == dim]} for dim in (1, 2)
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    for step in range(1000):
        tokens = torch.randint(sizes.vocabulary, (1, sizes.sequence + 1)).cuda()
        logits = model(tokens[:, :-1])
        loss = functional.cross_entropy(logits.flatten(0, 1).float(), tokens[:, 1:].flatten())
        torch.autograd.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        if step % 10 == 0 and dist.get_rank() == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
