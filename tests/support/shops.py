"""Learnwares whose every prediction is known: each site has a cloud of rows, and each model is a slope."""

import numpy as np

from wareyard import Specification
from wareyard.models.graph import dense_model

SITES = 12


def rows(site):
    angle = 2 * np.pi * site / SITES
    return np.random.default_rng(site).normal(size=(60, 2)) / 2 + [9 * np.cos(angle), 9 * np.sin(angle)]


SPECIFICATIONS = [Specification.fit(rows(site), size=4, gamma=0.2) for site in range(SITES)]


def slope(value):
    """An ONNX model that predicts `value` times the first column."""
    return dense_model([(np.array([[value], [0.0]]), np.zeros(1))], softmax=False).onnx
