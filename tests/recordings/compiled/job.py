"""A training step under torch.compile."""

import torch
from torch import nn

model = torch.compile(nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(4):
    model(torch.randn(6, 8)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
