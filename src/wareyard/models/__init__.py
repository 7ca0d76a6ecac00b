"""Models as data: training, export to ONNX, checking and evaluation."""
