// Local response normalisation, across neighbouring channels.

import type * as tf from "@tensorflow/tfjs-core";

import type { Composer, Compositions, Inputs } from "../composer";
import { Convolution } from "./convolutions";
import { at, cast, filled, reshaped, sizeOf } from "./shapes";
import { identityAxis } from "./window";

/** For each element, the sum over the channels within `radius` of its own. */
function neighbourhoodSums(on: Composer, x: tf.TensorInfo, radius: number): tf.TensorInfo {
  const channels = at(x.shape, -1);
  const pixels = sizeOf(x.shape.slice(0, -1));
  const before = Math.min(radius, channels);
  const axis = { ...identityAxis(channels), taps: 2 * before + 1, before };
  const ones = filled(on, [axis.taps, 1, 1, 1], 1, "float32");
  const box = new Convolution(
    on,
    "DepthwiseConv2dNative",
    [axis, identityAxis(1)],
    pixels,
    ones.shape,
  );
  return reshaped(box.apply(reshaped(x, [pixels, channels, 1, 1]), ones), x.shape);
}

function normOf(on: Composer, x: tf.TensorInfo, { depthRadius, bias, alpha }: tf.LRNAttrs) {
  const squares = neighbourhoodSums(on, on.map("Square", [x], "float32"), depthRadius);
  return on.map("Add", [on.map("Mul", [squares, alpha]), bias]);
}

export const NORMALIZATION: Compositions = {
  LRN(on, { x }: Inputs<"x">, attrs: tf.LRNAttrs) {
    const scale = on.map("Pow", [normOf(on, x, attrs), -attrs.beta]);
    return on.map("Mul", [x, scale], x.dtype);
  },

  LRNGrad(on, { x, y, dy }: Inputs<"x" | "y" | "dy">, attrs: tf.LRNGradAttrs) {
    const { depthRadius, alpha, beta } = attrs;
    const norm = normOf(on, x, attrs);
    const shares = neighbourhoodSums(
      on,
      on.map("RealDiv", [on.map("Mul", [dy, y]), norm]),
      depthRadius,
    );
    const direct = on.map("Mul", [dy, on.map("Pow", [norm, -beta])]);
    const throughNorm = on.map("Mul", [on.map("Mul", [x, shares]), -2 * alpha * beta]);
    return cast(on, on.map("Add", [direct, throughNorm]), x.dtype);
  },
};
