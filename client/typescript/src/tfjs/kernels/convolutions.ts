import type * as tf from "@tensorflow/tfjs-core";
import { backend_util, upcastType, util } from "@tensorflow/tfjs-core";

import type { Attrs, Composer, Compositions, Inputs } from "../composer";
import { activated, type ActivationAttrs, type Epilogue } from "./activation";
import { matMul } from "./products";
import { added, at, cast, picked, reshaped, sequence, sizeOf, transposed } from "./shapes";
import {
  depthAxisOf,
  inputShape,
  isIdentity,
  outputShape,
  placement,
  windowOf,
  type Window,
} from "./window";

type Operation = "Conv2D" | "DepthwiseConv2dNative";

/** One convolution of images that have their channels last, and its two gradients. */
export class Convolution {
  readonly #attrs: Attrs;
  readonly #imagesShape: number[];
  readonly #resultShape: number[];
  /** Whether the convolution is a plain matrix product, which can run on cuBLAS. */
  readonly #pointwise: boolean;

  constructor(
    private readonly on: Composer,
    private readonly operation: Operation,
    window: Window,
    batch: number,
    private readonly filterShape: number[],
  ) {
    const [, , channels, filters] = filterShape;
    const dense = operation === "Conv2D";
    this.#attrs = { ...placement(on, window), dilations: window.map((axis) => axis.dilation) };
    this.#imagesShape = inputShape(window, batch, channels);
    this.#resultShape = outputShape(window, batch, dense ? filters : channels * filters);
    this.#pointwise = dense && window.every(isIdentity);
  }

  apply(x: tf.TensorInfo, filter: tf.TensorInfo): tf.TensorInfo {
    const dtype = upcastType(upcastType(x.dtype, filter.dtype), "int32");
    const images = this.#operand(x, this.#imagesShape, dtype);
    const weights = this.#operand(filter, this.filterShape, dtype);
    if (this.#pointwise) return this.#product(images, weights, {}, this.#resultShape);
    return this.on.run(this.operation, [images, weights], this.#attrs, this.#resultShape, dtype);
  }

  imagesGradient(filter: tf.TensorInfo, gradient: tf.TensorInfo): tf.TensorInfo {
    const weights = this.#operand(filter, this.filterShape);
    const dy = this.#operand(gradient, this.#resultShape);
    const shape = this.#imagesShape;
    if (this.#pointwise) return this.#product(dy, weights, { transposeB: true }, shape);
    const attrs = { ...this.#attrs, input_sizes: shape };
    return this.on.run(`${this.operation}BackpropInput`, [weights, dy], attrs, shape, "float32");
  }

  filterGradient(x: tf.TensorInfo, gradient: tf.TensorInfo): tf.TensorInfo {
    const images = this.#operand(x, this.#imagesShape);
    const dy = this.#operand(gradient, this.#resultShape);
    const shape = this.filterShape;
    if (this.#pointwise) return this.#product(images, dy, { transposeA: true }, shape);
    const attrs = { ...this.#attrs, filter_sizes: shape };
    return this.on.run(`${this.operation}BackpropFilter`, [images, dy], attrs, shape, "float32");
  }

  #operand(x: tf.TensorInfo, shape: number[], dtype: tf.DataType = "float32"): tf.TensorInfo {
    this.on.require(util.arraysEqual(x.shape, shape));
    return cast(this.on, x, dtype);
  }

  #product(
    a: tf.TensorInfo,
    b: tf.TensorInfo,
    turns: Partial<tf.BatchMatMulAttrs>,
    shape: number[],
  ) {
    const matrix = (x: tf.TensorInfo) => reshaped(x, [sizeOf(x.shape.slice(0, 3)), x.shape[3]]);
    return reshaped(matMul(this.on, { a: matrix(a), b: matrix(b) }, turns), shape);
  }
}

type PlanarAttrs = Pick<tf.Conv2DAttrs, "strides" | "pad"> & Partial<tf.Conv2DAttrs>;
type Shape4D = [number, number, number, number];

/** A convolution, and the transposes to and from the worker's layout. */
function planar(
  on: Composer,
  operation: Operation,
  images: number[],
  filter: number[],
  attrs: PlanarAttrs,
) {
  const depthwise = operation !== "Conv2D";
  // TensorFlow.js's depthwise kernels all take the channels to be last.
  const channelsFirst = attrs.dataFormat === "NCHW" && !depthwise;
  const dilations = attrs.dilations ?? 1;
  on.require(backend_util.eitherStridesOrDilationsAreOne(attrs.strides, dilations));
  const info = backend_util.computeConv2DInfo(
    images as Shape4D,
    filter as Shape4D,
    attrs.strides,
    dilations,
    attrs.pad,
    attrs.dimRoundingMode,
    depthwise,
    channelsFirst ? "channelsFirst" : "channelsLast",
  );
  const layout = (perm: number[]) => (x: tf.TensorInfo) =>
    channelsFirst ? transposed(on, x, perm) : x;
  return {
    convolution: new Convolution(on, operation, windowOf(info), info.batchSize, filter),
    toWorker: layout([0, 2, 3, 1]),
    fromWorker: layout([0, 3, 1, 2]),
  };
}

function forward(operation: Operation) {
  return (on: Composer, { x, filter }: Inputs<"x" | "filter">, attrs: PlanarAttrs) => {
    const { convolution, toWorker, fromWorker } = planar(
      on,
      operation,
      x.shape,
      filter.shape,
      attrs,
    );
    return fromWorker(convolution.apply(toWorker(x), filter));
  };
}

function fused(operation: Operation) {
  return (
    on: Composer,
    inputs: Inputs<"x" | "filter"> & Epilogue,
    attrs: PlanarAttrs & ActivationAttrs,
  ) => {
    const perChannel = (x?: tf.TensorInfo) =>
      attrs.dataFormat === "NCHW" && x?.shape.length === 1 ? reshaped(x, [...x.shape, 1, 1]) : x;
    const epilogue = {
      bias: perChannel(inputs.bias),
      preluActivationWeights: perChannel(inputs.preluActivationWeights),
    };
    return activated(on, forward(operation)(on, inputs, attrs), epilogue, attrs);
  };
}

function imagesGradient(operation: Operation) {
  return (
    on: Composer,
    { dy, filter }: Inputs<"dy" | "filter">,
    attrs: tf.Conv2DBackpropInputAttrs,
  ) => {
    const { convolution, toWorker, fromWorker } = planar(
      on,
      operation,
      attrs.inputShape,
      filter.shape,
      attrs,
    );
    return fromWorker(convolution.imagesGradient(filter, toWorker(dy)));
  };
}

function filterGradient(operation: Operation) {
  return (on: Composer, { x, dy }: Inputs<"x" | "dy">, attrs: tf.Conv2DBackpropFilterAttrs) => {
    const { convolution, toWorker } = planar(on, operation, x.shape, attrs.filterShape, attrs);
    return convolution.filterGradient(toWorker(x), toWorker(dy));
  };
}

type VolumetricAttrs = Pick<tf.Conv3DAttrs, "strides" | "pad"> & Partial<tf.Conv3DAttrs>;
type Shape5D = [number, number, number, number, number];

/** A convolution of volumes is a sum of planar ones, one for each layer of the filter. */
function volumetric(on: Composer, volumes: number[], filter: number[], attrs: VolumetricAttrs) {
  const { strides, dilations = 1, pad } = attrs;
  const info = backend_util.computeConv3DInfo(
    volumes as Shape5D,
    filter as Shape5D,
    strides,
    dilations,
    pad,
  );
  const { pixels, positions, taps, stride, dilation, before } = depthAxisOf(info);
  const batch = info.batchSize * positions;
  const planes = (x: tf.TensorInfo) =>
    reshaped(x, [at(x.shape, 0) * at(x.shape, 1), ...x.shape.slice(2)]);
  const stacked = (x: tf.TensorInfo) =>
    reshaped(x, [info.batchSize, positions, ...x.shape.slice(1)]);
  const depthsUnder = (tap: number) =>
    sequence(positions, (i) => i * stride + tap * dilation - before);
  return {
    convolution: new Convolution(on, "Conv2D", windowOf(info), batch, filter.slice(1)),
    taps,
    planes,
    stacked,
    layer: (weights: tf.TensorInfo, tap: number) =>
      reshaped(picked(on, weights, 0, [tap]), filter.slice(1)),
    /** The planes that a layer of the filter meets, as a batch. */
    under: (x: tf.TensorInfo, tap: number) => planes(picked(on, x, 1, depthsUnder(tap))),
    /** Puts such planes back in their volumes, among zeros. */
    spread: (x: tf.TensorInfo, tap: number) => {
      const depths = depthsUnder(tap);
      return picked(
        on,
        stacked(x),
        1,
        sequence(pixels, (depth) => depths.indexOf(depth)),
      );
    },
  };
}

export const CONVOLUTIONS: Compositions = {
  Conv2D: forward("Conv2D"),
  Conv2DBackpropFilter: filterGradient("Conv2D"),
  Conv2DBackpropInput: imagesGradient("Conv2D"),
  FusedConv2D: fused("Conv2D"),
  DepthwiseConv2dNative: forward("DepthwiseConv2dNative"),
  DepthwiseConv2dNativeBackpropFilter: filterGradient("DepthwiseConv2dNative"),
  DepthwiseConv2dNativeBackpropInput: imagesGradient("DepthwiseConv2dNative"),
  FusedDepthwiseConv2D: fused("DepthwiseConv2dNative"),

  Conv3D(on, { x, filter }: Inputs<"x" | "filter">, attrs: tf.Conv3DAttrs) {
    const { convolution, taps, under, layer, stacked } = volumetric(
      on,
      x.shape,
      filter.shape,
      attrs,
    );
    const terms = sequence(taps, (tap) => convolution.apply(under(x, tap), layer(filter, tap)));
    return stacked(added(on, terms));
  },

  Conv3DBackpropFilterV2(on, { x, dy }: Inputs<"x" | "dy">, attrs: tf.Conv3DBackpropFilterV2Attrs) {
    const { convolution, taps, under, planes } = volumetric(on, x.shape, attrs.filterShape, attrs);
    const layers = sequence(taps, (tap) => convolution.filterGradient(under(x, tap), planes(dy)));
    return on.run("Pack", layers, {}, attrs.filterShape, "float32");
  },

  Conv3DBackpropInputV2(
    on,
    { dy, filter }: Inputs<"dy" | "filter">,
    attrs: tf.Conv3DBackpropInputV2Attrs,
  ) {
    const { convolution, taps, layer, planes, spread } = volumetric(
      on,
      attrs.inputShape,
      filter.shape,
      attrs,
    );
    const terms = sequence(taps, (tap) =>
      spread(convolution.imagesGradient(layer(filter, tap), planes(dy)), tap),
    );
    return added(on, terms);
  },
};
