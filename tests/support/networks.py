"""PyTorch modules as a user would name them in a scenario."""

from torch import nn


def with_dropout(inputs, outputs, width=8):
    return nn.Sequential(nn.Linear(inputs, width), nn.Tanh(), nn.Dropout(0.1), nn.Linear(width, outputs))


def of_fixed_width(inputs, outputs):
    return nn.Linear(inputs, 99)
