"""Multiplies four numbers by 3 on the cluster at FARSHORE_ADDRESS."""

import numpy as np

import farshore
from farshore.v1 import device_pb2

CUDA = """
__global__ void scale(float* x, float factor) { x[blockIdx.x] *= factor; }
"""

WGSL = """
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@group(0) @binding(1) var<uniform> factor: f32;

@compute @workgroup_size(1)
fn scale(@builtin(workgroup_id) id: vec3u) { x[id.x] *= factor; }
"""

with farshore.connect() as gpu:
    x = gpu.array(np.arange(4, dtype=np.float32))
    scale = gpu.compile(CUDA if gpu.device.api == device_pb2.API_CUDA else WGSL, "scale")
    scale(4, 1, (x, 3))
    print(x.get())
