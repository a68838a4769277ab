"""The model whose cost test_model.py guards."""

from torch import nn

WIDTH = 64


def make_model() -> nn.Module:
    return nn.Sequential(nn.Linear(32, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 10))
