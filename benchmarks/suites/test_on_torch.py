"""A small suite for torch.compile. BACKEND chooses the back end."""

import os

import pytest
import torch

compiled = torch.compile(backend=os.environ.get("BACKEND", "aot_eager"))


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 8)

    def forward(self, x):
        x = torch.tanh(self.linear(x)) * 2 + x
        return x / (x.abs().sum(-1, keepdim=True) + 1)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(Layer(), Layer())

    def forward(self, x):
        return self.layers(x)


@compiled
def scale(x):
    return (x - x.mean()) / x.std()


@compiled
def decay(w, rate):
    w = w.cos() + w.sin()
    return torch.sub(w, w * 0.01, alpha=rate)


@compiled
def clip(x):
    if x.sum() > 0:
        x = x.clamp(max=1)
    return x + 1


def test_training():
    compiled(Net())(torch.ones(4, 8)).sum().backward()


@pytest.mark.parametrize("size", [4, 8, 16])
def test_scale(size):
    assert scale(torch.arange(float(size))).shape == (size,)


def test_decay():
    for rate in (0.1, 0.2):
        decay(torch.ones(8), rate)


def test_clip():
    assert clip(torch.ones(8)).tolist() == [2] * 8
