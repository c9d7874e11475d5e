"""Runs an ONNX model on random inputs, through tinygrad's runner.

python -m farshore.tinygrad examples/python/onnx_model.py model.onnx
"""

import argparse

from tinygrad import Tensor
from tinygrad.nn.onnx import OnnxRunner

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
model = OnnxRunner(parser.parse_args().model)
# A size that the model leaves open, such as its batch's, is a name.
inputs = {
    name: Tensor.rand([n if isinstance(n, int) else 1 for n in spec.shape]).cast(spec.dtype)
    for name, spec in model.graph_inputs.items()
}
for name, output in model(inputs).items():
    print(f"{name} {output.shape} on {output.device}: mean {output.mean().item():.4g}")
