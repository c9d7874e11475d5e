// The kernels that are made of several operations, against the CPU backend. Their shapes are
// uneven in every axis, which those of TensorFlow.js's own specs seldom are.
import assert from "node:assert/strict";
import { test } from "node:test";

import * as tf from "@tensorflow/tfjs-core";
// In Node, this is what registers the gradients.
import "@tensorflow/tfjs-layers";

import { kernelCalls, resetKernelCalls } from "../../src/tfjs";
import { LIMIT } from "../support";
import { assertClose, freshBackend, useCluster } from "./support";

useCluster();

function noise<R extends tf.Rank>(...shape: tf.ShapeMap[R]): tf.Tensor<R> {
  const size = tf.util.sizeFromShape(shape);
  return tf.tensor(
    Float32Array.from({ length: size }, (_, i) => Math.sin(size + i * i)),
    shape,
  );
}

const ints = (values: tf.TensorLike) => tf.tensor(values, undefined, "int32");

/** The value of `f` at random inputs of these shapes, and its gradients there. */
function withGradients(f: (...inputs: never[]) => tf.Tensor, ...shapes: number[][]) {
  return () => {
    const apply = f as (...inputs: tf.Tensor[]) => tf.Tensor;
    const inputs = shapes.map((shape) => noise(...shape));
    const y = apply(...inputs);
    return [y, ...tf.grads(apply)(inputs, noise(...y.shape))];
  };
}

const CASES: Record<string, () => tf.Tensor | tf.Tensor[]> = {
  "conv2d, pointwise": withGradients((x, w) => tf.conv2d(x, w, 1, 0), [2, 4, 5, 3], [1, 1, 3, 6]),
  "conv2d, strided": withGradients(
    (x, w) => tf.conv2d(x, w, [2, 3], "same"),
    [2, 8, 7, 3],
    [3, 2, 3, 4],
  ),
  "conv2d, channels first": withGradients(
    (x, w) => tf.conv2d(x, w, 2, 1, "NCHW"),
    [2, 3, 8, 7],
    [3, 3, 3, 4],
  ),
  "fused conv2d": () =>
    tf.fused.conv2d({
      x: noise<tf.Rank.R4>(2, 3, 8, 7),
      filter: noise<tf.Rank.R4>(3, 3, 3, 4),
      strides: 2,
      pad: 1,
      dimRoundingMode: "ceil",
      dataFormat: "NCHW",
      bias: noise(4),
      activation: "prelu",
      preluActivationWeights: tf.tensor([0.1, 0.2, 0.3, 0.4]),
    }),
  depthwiseConv2d: withGradients(
    (x, w) => tf.depthwiseConv2d(x, w, 2, "same"),
    [2, 8, 7, 3],
    [3, 2, 3, 2],
  ),
  conv3d: withGradients(
    (x, w) => tf.conv3d(x, w, [2, 1, 2], "same"),
    [2, 5, 4, 6, 3],
    [3, 2, 3, 3, 2],
  ),
  avgPool: withGradients((x) => tf.avgPool(x, [3, 2], [2, 1], "same"), [2, 7, 6, 3]),
  avgPool3d: withGradients((x) => tf.avgPool3d(x, [3, 2, 3], [2, 1, 2], "same"), [2, 5, 4, 6, 3]),
  // The CPU backend's gradient is wrong unless the window is as high as it is wide.
  maxPool3d: withGradients((x) => tf.maxPool3d(x, [2, 3, 3], [2, 1, 2], "same"), [2, 5, 4, 6, 3]),
  localResponseNormalization: withGradients(
    (x) => tf.localResponseNormalization(x, 2, 1.5, 0.7, 0.6),
    [2, 3, 4, 7],
  ),
  // The CPU backend swaps this gradient's height and width.
  resizeBilinear: withGradients((x) => tf.image.resizeBilinear(x, [7, 3]), [2, 5, 5, 3]),
  // The CPU backend's gradient is wrong past the first image.
  resizeNearestNeighbor: withGradients(
    (x) => tf.image.resizeNearestNeighbor(x, [7, 3], true),
    [1, 4, 6, 3],
  ),
  cropAndResize: () =>
    (["bilinear", "nearest"] as const).map((method) => {
      const boxes = [
        [0, 0, 1, 1],
        [0.93, -0.21, 0.13, 0.7],
        [0.31, 0.4, 1.3, 0.43],
      ];
      return tf.image.cropAndResize(
        noise<tf.Rank.R4>(2, 6, 9, 3),
        boxes,
        [1, 0, 1],
        [4, 8],
        method,
        7,
      );
    }),
  // The CPU backend only transforms the first image.
  transform: () => {
    const image = noise<tf.Rank.R4>(1, 6, 9, 3);
    const matrix = [[0.91, 0.33, -1.27, -0.41, 1.13, 0.71, 0.011, 0.023]];
    return [
      tf.image.transform(image, matrix, "bilinear", "constant", 7, [8, 11]),
      tf.image.transform(image, matrix, "nearest", "nearest"),
    ];
  },
  rotateWithOffset: () =>
    tf.image.rotateWithOffset(noise<tf.Rank.R4>(2, 6, 9, 4), 0.7, [1, 2, 3], [0.31, 0.6]),
  "fft and ifft": () => {
    const z = tf.complex(noise(3, 100), tf.square(noise(3, 100)));
    return [tf.fft(z), tf.ifft(z)];
  },
  einsum: () => [
    tf.einsum("abd,dbe->eab", noise(2, 3, 5), noise(5, 3, 6)),
    tf.einsum("abc->ca", noise(2, 3, 4)),
  ],
  mirrorPad: () =>
    (["reflect", "symmetric"] as const).map((mode) =>
      tf.mirrorPad(
        noise(4, 5),
        [
          [3, 1],
          [0, 4],
        ],
        mode,
      ),
    ),
  spaceToBatchND: withGradients(
    (x) =>
      tf.spaceToBatchND(
        x,
        [2, 3],
        [
          [1, 0],
          [2, 2],
        ],
      ),
    [2, 5, 5, 3],
  ),
  stridedSlice: () => tf.stridedSlice(noise(7, 6, 5), [5, 1, 0], [0, 6, 5], [-2, 2, 3], 0, 1),
  "gather and unsortedSegmentSum": withGradients(
    (x) => tf.gather(x, ints([4, 0, 4, 2]), 1),
    [3, 5, 2],
  ),
  denseBincount: () =>
    tf.denseBincount(
      ints([
        [1, 5, 1, 0],
        [2, 2, 3, 9],
      ]) as tf.Tensor2D,
      noise<tf.Rank.R2>(2, 4),
      4,
    ),
  "argMax and sign, with NaN": () => [tf.argMax([1, NaN, 3, 2]), tf.sign([-2, NaN, 0, 3])],
  "integers and bools by TensorFlow.js's rules, not NumPy's": () => [
    tf.pow(ints([2, 1, -1, 3]), ints([-1, -2, -3, 2])),
    tf.sum(ints([2 ** 31 - 1, 1])),
    tf.cumsum(ints([2 ** 31 - 1, 1])),
    tf.sub([true, true, false], [false, true, false]),
    tf.pad(ints([1]), [[1, 0]], 2 ** 31),
    tf.oneHot(tf.neg(ints([1, -1, -3])), 3),
  ],
  "range and linspace": () => [
    tf.range(0.3, 2, 0.1),
    tf.range(9, 2, 1, "int32"),
    tf.linspace(1, -1, 7),
  ],
};

for (const [name, compute] of Object.entries(CASES)) {
  test(name, LIMIT, async () => {
    await freshBackend();
    resetKernelCalls();
    const results = [compute()].flat();
    assert.deepEqual(kernelCalls().fallback, {});
    await tf.setBackend("cpu");
    for (const [i, expected] of [compute()].flat().entries()) {
      assert.deepEqual([results[i].shape, results[i].dtype], [expected.shape, expected.dtype]);
      assertClose(await results[i].data(), expected.dataSync());
    }
  });
}
