"""The two models of the corpus that were recorded on GPUs: ResNet-50 under DDP, and GPT-2 large."""

import math
import sys

import torch
from torch import nn
from torch.nn import functional


def normed(inputs, outputs, size, stride=1):
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        narrow = [*normed(inputs, width, 1), nn.ReLU(True), *normed(width, width, 3, stride)]
        self.path = nn.Sequential(*narrow, nn.ReLU(True), *normed(width, 4 * width, 1))
        self.skip = nn.Sequential(*normed(inputs, 4 * width, 1, stride) * (inputs != 4 * width))

    def forward(self, x):
        return self.path(x).add_(self.skip(x)).relu_()


def resnet():
    layers, inputs = [*normed(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for width, count in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(count):
            layers.append(Bottleneck(inputs, width, 2 if block == 0 and width > 64 else 1))
            inputs = 4 * width
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2048, 1000))
    torch.distributed.init_process_group("nccl")
    model = nn.parallel.DistributedDataParallel(model.cuda())
    images, labels = torch.randn(32, 3, 224, 224).cuda(), torch.randint(1000, (32,)).cuda()
    return model, lambda: functional.cross_entropy(model(images), labels)


class Projection(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.empty(inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x):
        return torch.addmm(self.bias, x.flatten(0, 1), self.weight).unflatten(0, x.shape[:2])


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.qkv, self.out = Projection(width, 3 * width), Projection(width, width)
        self.up, self.down = Projection(width, 4 * width), Projection(4 * width, width)

    def forward(self, x):
        parts = self.qkv(self.norms[0](x)).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (-1, 64)).transpose(1, 2) for part in parts)
        weights = functional.dropout((q @ k.mT / 8).softmax(-1), 0.1)
        x = x + functional.dropout(self.out((weights @ v).transpose(1, 2).flatten(2)), 0.1)
        h = self.up(self.norms[1](x))
        h = 0.5 * h * (1 + torch.tanh(math.sqrt(2 / math.pi) * (h + 0.044715 * h**3)))
        return x + functional.dropout(self.down(h), 0.1)


def gpt2():
    with torch.device("cuda"):
        words, places = nn.Embedding(50257, 1280), nn.Embedding(1024, 1280)
        blocks = nn.Sequential(*(Block(1280) for _ in range(36)), nn.LayerNorm(1280))
        tokens, positions = torch.randint(50257, (1, 512)), torch.arange(512)[None]

    def loss():
        hidden = blocks(functional.dropout(words(tokens) + places(positions), 0.1))
        return functional.cross_entropy(
            functional.linear(hidden, words.weight)[0, :-1], tokens[0, 1:]
        )

    return nn.ModuleList([words, places, blocks]), loss


model, find_loss = globals()[sys.argv[1]]()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(4):
    find_loss().backward()
    optimizer.step()
    optimizer.zero_grad()
