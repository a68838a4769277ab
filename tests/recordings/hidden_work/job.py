"""An autograd function that computes in NumPy, where the dispatcher does not see it."""

import torch
from torch import nn


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return torch.from_numpy(x.detach().numpy() ** 2)

    @staticmethod
    def backward(ctx, gradient):
        return 2 * gradient * ctx.saved_tensors[0]


model = nn.Linear(64, 64)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(4):
    Square.apply(model(torch.randn(32, 64))).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
