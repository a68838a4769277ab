import torch
from model import make_model


def test_step_costs_no_more(et_baseline):
    model = make_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    inputs, labels = torch.randn(16, 32), torch.randint(10, (16,))

    def train_step():
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

    et_baseline.check(train_step)
