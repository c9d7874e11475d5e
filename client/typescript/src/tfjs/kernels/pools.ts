import type * as tf from "@tensorflow/tfjs-core";
import { backend_util, util } from "@tensorflow/tfjs-core";

import type { Attrs, Composer, Compositions, Inputs } from "../composer";
import { at, cast, reshaped, sizeOf, sliced, withoutNaN } from "./shapes";
import {
  depthAxisOf,
  inputShape,
  outputShape,
  overhang,
  placement,
  identityAxis,
  windowOf,
  type Window,
} from "./window";

/** One pass of a planar pool. Each function takes its operands in any shape of the right size. */
class Pass {
  constructor(
    private readonly on: Composer,
    private readonly window: Window,
    private readonly batch: number,
    private readonly channels: number,
  ) {}

  apply(operation: string, x: tf.TensorInfo): tf.TensorInfo {
    const dtype = operation === "AvgPool" ? "float32" : x.dtype;
    const shape = outputShape(this.window, this.batch, this.channels);
    return this.on.run(operation, [this.images(x)], this.attrs(), shape, dtype);
  }

  maxGradient(x: tf.TensorInfo, dy: tf.TensorInfo): tf.TensorInfo {
    const images = this.images(x);
    const inputs = [images, this.gradient(dy)];
    return this.on.run("MaxPoolGrad", inputs, this.attrs(), images.shape, "float32");
  }

  /** TensorFlow.js counts the padding in this case, so this pools padded images and crops. */
  averageGradient(dy: tf.TensorInfo): tf.TensorInfo {
    const { on, window, batch, channels } = this;
    const padded = (axis: 0 | 1) => {
      const along = window[axis];
      return {
        ...along,
        pixels: along.before + along.pixels + Math.max(overhang(along), 0),
        before: 0,
      };
    };
    const whole: Window = [padded(0), padded(1)];
    const shape = inputShape(whole, batch, channels);
    const attrs = { ...this.attrs(whole), orig_input_shape: shape };
    const dx = on.run("AvgPoolGrad", [this.gradient(dy)], attrs, shape, "float32");
    const begin = [0, window[0].before, window[1].before, 0];
    return sliced(on, dx, begin, inputShape(window, batch, channels));
  }

  private attrs(window = this.window): Attrs {
    // The worker refuses a window that holds only padding.
    this.on.require(window.every((along) => Math.max(along.before, overhang(along)) < along.taps));
    return { ...placement(this.on, window), ksize: window.map(({ taps }) => taps) };
  }

  private images(x: tf.TensorInfo): tf.TensorInfo {
    return reshaped(x, inputShape(this.window, this.batch, this.channels));
  }

  private gradient(dy: tf.TensorInfo): tf.TensorInfo {
    const shape = outputShape(this.window, this.batch, this.channels);
    this.on.require(sizeOf(dy.shape) === sizeOf(shape));
    return reshaped(cast(this.on, dy, "float32"), shape);
  }
}

/** A pool as planar passes, of which each takes the result of the one before. */
interface Pool {
  passes: Pass[];
  resultShape: number[];
}

type Planner<A> = (on: Composer, input: number[], attrs: A) => Pool;

const planar: Planner<tf.MaxPoolAttrs> = (on, input, attrs) => {
  const info = backend_util.computePool2DInfo(
    input as [number, number, number, number],
    attrs.filterSize,
    attrs.strides,
    1,
    attrs.pad,
    attrs.dimRoundingMode,
  );
  const pass = new Pass(on, windowOf(info), info.batchSize, info.inChannels);
  return { passes: [pass], resultShape: info.outShape };
};

/** Pools each plane, and then across the planes. */
const volumetric: Planner<tf.MaxPool3DGradAttrs & Partial<tf.MaxPool3DAttrs>> = (
  on,
  input,
  attrs,
) => {
  on.require(attrs.dataFormat !== "NCDHW");
  const info = backend_util.computePool3DInfo(
    input as [number, number, number, number, number],
    attrs.filterSize,
    attrs.strides,
    1,
    attrs.pad,
    attrs.dimRoundingMode,
  );
  const { batchSize, inDepth, inChannels, outHeight, outWidth } = info;
  const passes = [
    new Pass(on, windowOf(info), batchSize * inDepth, inChannels),
    new Pass(on, [depthAxisOf(info), identityAxis(outHeight * outWidth)], batchSize, inChannels),
  ];
  return { passes, resultShape: info.outShape };
};

function forward<A>(operation: string, plan: Planner<A>) {
  return (on: Composer, { x }: Inputs<"x">, attrs: A) => {
    const { passes, resultShape } = plan(on, x.shape, attrs);
    const images = operation === "MaxPool" ? withoutNaN(on, x, -Infinity) : x;
    const pooled = passes.reduce((y, pass) => pass.apply(operation, y), images);
    return reshaped(cast(on, pooled, x.dtype), resultShape);
  };
}

function averageGradient<A>(plan: Planner<A>) {
  return (on: Composer, { dy, input }: Inputs<"dy" | "input">, attrs: A) => {
    const { passes, resultShape } = plan(on, input.shape, attrs);
    on.require(util.arraysEqual(dy.shape, resultShape));
    return reshaped(
      passes.reduceRight((dx, pass) => pass.averageGradient(dx), dy),
      input.shape,
    );
  };
}

function maxGradient<A>(plan: Planner<A>) {
  return (on: Composer, { dy, input }: Inputs<"dy" | "input">, attrs: A) => {
    const { passes, resultShape } = plan(on, input.shape, attrs);
    on.require(util.arraysEqual(dy.shape, resultShape));
    const inputs = [withoutNaN(on, input, -Infinity)];
    for (const pass of passes.slice(0, -1)) inputs.push(pass.apply("MaxPool", at(inputs, -1)));
    return reshaped(
      passes.reduceRight((dx, pass, i) => pass.maxGradient(at(inputs, i), dx), dy),
      input.shape,
    );
  };
}

export const POOLS: Compositions = {
  AvgPool: forward("AvgPool", planar),
  AvgPool3D: forward("AvgPool", volumetric),
  AvgPool3DGrad: averageGradient(volumetric),
  AvgPoolGrad: averageGradient(planar),
  MaxPool: forward("MaxPool", planar),
  MaxPool3D: forward("MaxPool", volumetric),
  MaxPool3DGrad: maxGradient(volumetric),
  MaxPoolGrad: maxGradient(planar),
};
