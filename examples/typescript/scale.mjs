// Multiplies four numbers by 3 on the cluster at FARSHORE_ADDRESS.
import { Api, connect } from "farshore";

const CUDA = `
__global__ void scale(float* x, float factor) { x[blockIdx.x] *= factor; }`;

const WGSL = `
@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@group(0) @binding(1) var<uniform> factor: f32;

@compute @workgroup_size(1)
fn scale(@builtin(workgroup_id) id: vec3u) { x[id.x] *= factor; }`;

const gpu = await connect();
const x = gpu.buffer(Float32Array.of(0, 1, 2, 3));
const scale = await gpu.compile(gpu.device.api === Api.CUDA ? CUDA : WGSL, { entry: "scale" });
scale.launch({ groups: 4, threads: 1, args: [x, 3] });
console.log((await x.read()).join(" "));
