"""Changes to two models, as pull requests make them. Each is named on the line that it alters."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import et_replay

# By what the gate must do with them. A wait for the device costs a CPU nothing.
COSTLY = {
    "language": "sort cumsum dropout math_attention double_softmax loop_over_heads transposes "
    "second_mlp wider_mlp checkpoint manual_gelu one_hot_loss top_k noise",
    "vision": "upsample extra_pooling larger_kernel mish unfold double_norm",
}
WAITING = {"language": "logged_loss nan_check masked_mean", "vision": "listed_labels"}
FREE = {
    "language": "views renamed functional_linear scalars detach chunk labelled other_seed",
    "vision": "flatten in_place other_rate",
}
WIDTH, HEADS, WORDS = 128, 4, 4096


class Block(nn.Module):
    def __init__(self, change: str) -> None:
        super().__init__()
        self.change = change
        hidden = WIDTH * (16 if change == "wider_mlp" else 4)
        self.norm, self.qkv = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.up, self.down = nn.Linear(WIDTH, hidden), nn.Linear(hidden, WIDTH)

    def attend(self, x: Tensor) -> Tensor:
        c = self.change
        y: Tensor
        qkv = self.qkv(self.norm(x))
        parts = qkv.chunk(3, -1) if c == "chunk" else qkv.split(WIDTH, -1)
        q, k, v = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts)
        if c == "views":
            q, k, v = (t[...].view_as(t).unsqueeze(0).squeeze(0) for t in (q, k, v))
        if c == "math_attention":
            y = (q @ k.mT / 8).softmax(-1) @ v  # math_attention
        elif c == "loop_over_heads":
            y = q.clone()
            for n in range(0, q.size(2), 8):
                y[:, :, n : n + 8] = attention(q[:, :, n : n + 8], k, v)  # loop_over_heads
        else:
            y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return y.transpose(1, 2).flatten(2)

    def mlp(self, x: Tensor) -> Tensor:
        c = self.change
        if c == "functional_linear":
            h = functional.linear(x, self.up.weight, self.up.bias)
        else:
            h = self.up(x)  # wider_mlp checkpoint second_mlp
        h = h.sort(-1).values if c == "sort" else h
        h = h.logcumsumexp(-1) if c == "cumsum" else h
        h = functional.dropout(functional.dropout(h)) if c == "dropout" else h
        h = h + torch.randn_like(h) * torch.rand_like(h).log().cos() if c == "noise" else h
        for _ in range(6 * (c == "transposes")):
            h = h.mT.contiguous().mT.contiguous()  # transposes
        if c == "manual_gelu":
            h = 0.5 * h * (1 + torch.tanh(0.8 * (h + 0.04 * h.abs() ** 2.9)))  # manual_gelu
        else:
            h = functional.gelu(h)
        out: Tensor = self.down(h)  # wider_mlp second_mlp
        return out

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attend(x)
        if self.change == "checkpoint":
            return x + torch.as_tensor(checkpoint(self.mlp, x, use_reentrant=False))
        for _ in range(2 * (self.change == "second_mlp")):
            x = x + self.mlp(x)
        return x + self.mlp(x)


attention = functional.scaled_dot_product_attention


def language(c: str) -> tuple[nn.Module, Callable[[], Tensor]]:
    parts = [nn.Embedding(WORDS, WIDTH), Block(c), Block(c), Block(c), nn.Linear(WIDTH, WORDS // 4)]
    model = nn.Sequential(*parts)
    if c == "renamed":
        model = nn.Sequential(nn.Sequential(*parts[:2]), nn.Identity(), *parts[2:])
    tokens = torch.randint(WORDS // 4, (2, 512))

    def loss() -> Tensor:
        logits = model(tokens).flatten(0, 1)
        targets = tokens.flatten()
        for _ in range(8 * (c == "double_softmax")):
            logits = logits.double().log_softmax(-1).float()  # double_softmax
        logits = logits + logits.topk(512).values.mean() if c == "top_k" else logits
        if c == "one_hot_loss":
            targets = functional.one_hot(targets, WORDS * 4).float()[:, :1024]  # one_hot_loss
        value = functional.cross_entropy(logits, targets)
        value = value + logits[targets > 1000].mean() if c == "masked_mean" else value
        for _ in range(20 * (c == "scalars")):
            value = value * 1.0 + 0.0
        if c == "detach":
            logits.detach()
        if c == "labelled":
            with torch.profiler.record_function("loss"):
                value = value.view(())
        assert c != "nan_check" or not value.isnan()
        _ = value.item() if c == "logged_loss" else None
        return value

    return model, loss


def vision(c: str) -> tuple[nn.Module, Callable[[], Tensor]]:
    kernel = 5 if c == "larger_kernel" else 3
    convolutions = [nn.Conv2d(n, 32, kernel, padding=kernel // 2) for n in (3, 32, 32)]
    norms = [nn.BatchNorm2d(32) for _ in convolutions]
    head = nn.Linear(32, 10)
    images, labels = torch.randn(16, 3, 32, 32), torch.randint(10, (16,))

    def loss() -> Tensor:
        x = images
        for convolution, norm in zip(convolutions, norms):
            x = convolution(x)  # larger_kernel
            x = norm(x)
            for _ in range(3 * (c == "double_norm")):
                x = functional.group_norm(x.double(), 4).float()  # double_norm
            x = functional.mish(functional.mish(x)) if c == "mish" else x
            x = x.relu_() if c == "in_place" else x.relu()
            x = functional.max_pool2d(x, 3, 1, 1) if c == "extra_pooling" else x
            x = x + functional.unfold(x, 3).mean() if c == "unfold" else x
        x = functional.interpolate(x, scale_factor=3.0, mode="bilinear") if c == "upsample" else x
        x = x.flatten(2).mean(2) if c == "flatten" else x.mean((2, 3))
        _ = labels.add(1).tolist() if c == "listed_labels" else None
        return functional.cross_entropy(head(x), labels)

    return nn.ModuleList([*convolutions, *norms, head]), loss


def make_step(model: str, change: str = "") -> Callable[[], None]:
    torch.manual_seed(change == "other_seed")
    modules, loss = {"language": language, "vision": vision}[model](change)
    optimizer = torch.optim.Adam(modules.parameters(), 1e-4 if change == "other_rate" else 1e-3)

    def step() -> None:
        torch.autograd.backward(loss())
        optimizer.step()
        optimizer.zero_grad()

    step()
    return step


def record(step: Callable[[], None], folder: Path) -> Path:
    with et_replay.record(folder):
        step()
    return folder


def listed(changes: dict[str, str]) -> list[tuple[str, str]]:
    return [(model, change) for model, names in changes.items() for change in names.split()]


def names_its_line(difference: et_replay.Difference, change: str) -> bool:
    source = next((each.source for each in difference.changes), None)
    lines = Path(__file__).read_text().splitlines()
    return source is not None and source.line is not None and change in lines[source.line - 1]
