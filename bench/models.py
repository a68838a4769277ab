"""Small models of the kinds that torch.nn lacks."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Experts(nn.Module):
    """Each token goes to the two of eight experts that a router picks."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.router = nn.Linear(width, 8)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
            for _ in range(8)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        weights, chosen = self.router(tokens).softmax(-1).topk(2)
        result = tokens.clone()
        for number, expert in enumerate(self.experts):
            rows, places = torch.where(chosen == number)
            result.index_add_(0, rows, expert(tokens[rows]) * weights[rows, places, None])
        return result


class Adapted(nn.Module):
    """A frozen layer with a low-rank adapter."""

    def __init__(self, base: nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, 8, bias=False)
        self.up = nn.Linear(8, base.out_features, bias=False)

    def forward(self, inputs: Tensor) -> Tensor:
        result: Tensor = self.base(inputs) + self.up(self.down(inputs))
        return result


class CachedBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, token: Tensor, cache: list[Tensor]) -> Tensor:
        query, *new = self.qkv(token).view(1, 1, 3, 4, -1).transpose(1, 3).unbind(2)
        cache[:] = [torch.cat(both, 2) for both in zip(cache, new)] or new
        token = token + functional.scaled_dot_product_attention(query, cache[0], cache[1]).flatten(
            1
        )
        result: Tensor = token + self.mlp(token)
        return result


class Decoder(nn.Module):
    """Greedy decoding with cached keys and values, which looks at each token as it comes."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(1000, 64)
        self.blocks = nn.ModuleList(CachedBlock(64) for _ in range(4))
        self.head = nn.Linear(64, 1000)

    def generate(self, token: Tensor, count: int) -> None:
        caches: list[list[Tensor]] = [[] for _ in self.blocks]
        with torch.no_grad():
            for _ in range(count):
                hidden = self.embedding(token)
                for block, cache in zip(self.blocks, caches):
                    hidden = block(hidden, cache)
                token = self.head(hidden).argmax(-1)
                token.item()
