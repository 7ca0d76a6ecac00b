"""A simulator of model markets in which nobody hands over their data."""

import os

# ONNX Runtime reads this once, when it is imported. Every process that runs our code passes here first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.1.0"
