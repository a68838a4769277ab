"""edits.py [EDIT...]: a tagger on shuffled rows of varying length, with the edits of pull requests.

A line that an edit is to be blamed on ends with a comment that names the edit.
"""

import copy
import gc
import random
import sys

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader

edits = set(sys.argv[1:])
seed = next((int(edit) for edit in edits if edit.isdigit()), 0)
torch.manual_seed(seed)
draw = random.Random(0)
rows = [[draw.randrange(1, 300) for _ in range(draw.randint(8, 120))] for _ in range(200)]
settings = {"layers": [{"width": width} for width in range(400)]}


def collate(batch):
    if "dropped_rows" in edits:
        batch = [row for row in batch if len(row) < 65] or batch[:1]
    batch = [row[:8] for row in batch] if "cut" in edits else batch
    length = 128 if "padded" in edits else max(map(len, batch))
    if "slow_rows" in edits:
        # Negative numbers, because Python 3.15 makes no new objects for those up to 1,024.
        batch = [[t for t in row if t in list(range(-600, 300))] for row in batch]  # slow_rows
    return torch.tensor([row + [0] * (length - len(row)) for row in batch])


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(300, 32)
        width = 256 if "wider" in edits else 128
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(32, 2, width, 0.0, batch_first=True) for _ in range(2)
        )
        self.head = nn.Linear(32, 300).requires_grad_("frozen" not in edits)

    def forward(self, tokens):
        hidden = self.embed(tokens)
        for layer in self.layers:
            hidden = layer(hidden)  # unfused
        if "over_time" in edits:
            hidden = torch.stack([column.tanh() for column in hidden.unbind(1)], 1)
        return self.head(hidden)


def loss_of(tokens):
    logits = model(tokens)
    if "sorted" in edits:
        logits.detach().sort()  # sorted
    if "kept_logits" in edits:
        history.append(logits.detach())  # kept_logits
    return nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())


def train():
    total, log, made_once = torch.zeros(()), torch.zeros(0), None
    workers = {"num_workers": 2, "multiprocessing_context": "spawn" if "spawn" in edits else "fork"}
    loader = DataLoader(
        rows,
        8 if "more_rows" in edits else 4,
        shuffle=True,
        collate_fn=collate,
        **(workers if "workers" in edits else {}),
    )
    batches = iter(loader)
    for step in range(3 if "short" in edits else 8):
        for _ in range(2):
            tokens = next(batches)
            with sdpa_kernel(SDPBackend.MATH if "unfused" in edits else SDPBackend.FLASH_ATTENTION):
                loss = loss_of(tokens)
            loss.backward()
        if "losses" in edits:
            history.append(loss.detach())
        if "summed_graph" in edits:
            metric = model(tokens).square()
            total += metric.mean()  # summed_graph
        if "growing_log" in edits:
            log = torch.cat([log, torch.ones(20_000)])  # growing_log
        if "window" in edits:
            history[:] = [*history[-2:], torch.ones(10_000)]
        if "kept_rows" in edits:
            history.append(torch.ones(10_000))  # kept_rows
        if "made_once" in edits and step == 2:
            made_once = torch.ones(10_000)
        if "deep_copy" in edits:
            copy.deepcopy(settings), copy.deepcopy(settings)  # deep_copy
        if "collects" in edits:
            gc.collect()  # collects
        if "empties" in edits:
            torch.cuda.empty_cache()  # empties
        if "sometimes" in edits and step % 3 == 0:
            with torch.no_grad():
                model(tokens), model(tokens)
        if "collects_sometimes" in edits and step % 4 == 3:
            gc.collect()
        if "experts" in edits:
            chosen = 3 if "top_3" in edits else 2
            picked = torch.zeros(tokens.numel() * chosen, dtype=torch.long)
            (model.head.weight.detach()[picked] @ torch.ones(32, 2048)).relu()
        optimizer.step()
        optimizer.zero_grad()
    return made_once


if __name__ == "__main__":
    history, model = [], Tagger()
    optimizer = torch.optim.AdamW(model.parameters(), foreach="one_by_one" not in edits)
    train()
